from typing import Any

from cachegov.audit.verify import verify
from toolplane.management.base import GatewayCommand
from tools.errors import GatewayError


class Command(GatewayCommand):
    help = "Audits the stored records for reuse across a boundary, and fails if it finds any."

    def run(self, **options: Any) -> None:
        self.runtime.operations.roll_call()
        run = verify()
        counts = {"checked": run.checked, "unverifiable": run.unverifiable, "violationCount": run.violation_count}
        self.show(counts if self.format == "table" else counts | {"violations": run.violations})
        if run.violation_count:
            if self.format == "table":
                self.show(run.violations)
            raise GatewayError(f"{run.violation_count} replies reused a result across a boundary.")
