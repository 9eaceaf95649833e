"""Names for what a change touches, besides a resource's own address."""

CATALOG = "catalog"
PROVIDERS = "providers"


def links_to(address: str) -> str:
    """The set of resources that name this one."""
    return f"links:{address}"


def policy(tenant: str) -> str:
    return f"policy:{tenant}"


def token(token_id: str) -> str:
    return f"token:{token_id}"


def revocation(claim: str, value: str) -> str:
    return f"revocation:{claim}:{value}"
