"""An identity provider: it publishes keys at an upstream, and signs JWTs."""

import time

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.gateway import Client
from tests.support.manifests import manifest, unique


class Provider:
    def __init__(self, server, upstream, tenants, **spec):
        self.server, self.upstream, self.name, self.tenant = server, upstream, unique("idp"), tenants[0]
        self.issuer = f"https://{self.name}.example"
        self.rotate()
        claims = {
            "tenant": "org",
            "roles": "access.roles",
            "groups": "groups",
            "attributes": {"customers": "customers"},
        }
        self.spec = {"issuer": self.issuer, "audience": "toolplane", "jwksUrl": f"{upstream.url}/{self.name}"}
        self.spec |= {"tenants": tenants, "claims": claims, **spec}
        server.apply(manifest("IdentityProvider", self.name, **self.spec))

    def rotate(self):
        self.key, self.key_id = ec.generate_private_key(ec.SECP256R1()), unique("key")
        public = jwt.algorithms.ECAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
        self.upstream.answer(f"/{self.name}", {"keys": [public | {"kid": self.key_id}]})

    def claims(self, **changes):
        standard = {"iss": self.issuer, "aud": "toolplane", "sub": "ada", "exp": int(time.time()) + 600}
        merged = standard | {"org": self.tenant, "jti": unique("id"), "customers": ["c1"]} | changes
        return {name: value for name, value in merged.items() if value is not None}

    def user(self, **changes):
        return Client(self.server, jwt.encode(self.claims(**changes), self.key, "ES256", {"kid": self.key_id}))
