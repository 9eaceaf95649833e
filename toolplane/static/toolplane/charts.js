// Draws each chart panel from the JSON beside its canvas. The colours suit both the light and the dark theme.
const OUTCOME_COLOURS = {
  hit: "#10b981", miss: "#3b82f6", coalesced: "#a855f7", bypass: "#f59e0b", error: "#ef4444", refused: "#94a3b8",
};

function drawChart(holder) {
  const { kind, unit, starts, step, series } = JSON.parse(holder.querySelector("script").textContent);
  const values = Object.values(series).flat().filter(Boolean);
  if (!values.length) {
    holder.classList.add("tp-no-data");
    return;
  }
  const stacked = kind === "bar";
  const colour = "#7c8799";
  const amount = (value) => `${value.toLocaleString("en", { maximumFractionDigits: 2 })} ${unit}`.trim();
  const label = (start) => new Date(start * 1000).toISOString().slice(...(step < 86400 ? [11, 16] : [5, 10]));
  const powersOfTen = (value) => (Number.isInteger(Math.log10(value)) ? amount(value) : null);
  // A hit and a miss are orders of magnitude apart.
  const decades = {
    type: "logarithmic",
    min: 10 ** Math.floor(Math.log10(Math.min(...values))),
    max: 10 ** (Math.floor(Math.log10(Math.max(...values))) + 1),
    ticks: { color: colour, callback: powersOfTen, autoSkip: false },
  };
  const linear = { ticks: { color: colour, callback: amount, maxTicksLimit: 6, precision: unit ? undefined : 0 } };
  new Chart(holder.querySelector("canvas"), {
    type: kind,
    data: {
      labels: starts.map(label),
      datasets: Object.entries(series).map(([name, data]) => ({
        label: name,
        data,
        backgroundColor: OUTCOME_COLOURS[name],
        borderColor: OUTCOME_COLOURS[name],
        borderWidth: stacked ? 0 : 2,
        pointRadius: 2,
        maxBarThickness: 48,
      })),
    },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      scales: {
        x: { stacked, grid: { display: false }, ticks: { color: colour, maxRotation: 0, autoSkipPadding: 24 } },
        y: { stacked, border: { display: false }, grid: { color: "#7c879926" }, ...(stacked ? linear : decades) },
      },
      plugins: {
        legend: { position: "bottom", labels: { color: colour, usePointStyle: true, boxHeight: 7 } },
        tooltip: {
          filter: (item) => item.raw !== null,
          callbacks: {
            title: (items) => items.map((item) => `${item.label} UTC`)[0],
            label: (item) => `${item.dataset.label}: ${amount(item.raw)}`,
          },
        },
      },
    },
  });
}

document.querySelectorAll(".tp-chart").forEach(drawChart);
