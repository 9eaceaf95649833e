"""What exists, who may call it, and how it runs. Nothing here touches the cache."""
