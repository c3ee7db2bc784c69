"""The likely cause of a failed first contact, from what either client library said."""

import re

from stream_bandit.errors import OperationError

CLOSED_AT_LOGIN = "closed during the login"
HUNG_UP = (
    "the broker accepts connections but does not answer; check that security.protocol matches "
    "this listener, and whether it wants a client certificate"
)
_REFUSED = "the broker refused the login; check sasl.username, sasl.password and sasl.mechanism"
# The first match counts.
_CAUSES = {
    "SaslAuthenticationFailed|SASL authentication error": _REFUSED,
    "Unsupported ?Sasl ?Mechanism": "the broker does not offer this sasl.mechanism",
    "IllegalSaslState|not valid in current SASL state": "this listener takes no SASL login; "
    "check security.protocol",
    "(Hostname|IP address) mismatch": "the broker's certificate is for another host name",
    "certificate has expired": "the broker's certificate has expired",
    "CERTIFICATE_VERIFY_FAILED": "the broker's certificate is not trusted; "
    "give its authority as ssl.ca.location",
    "certificate verify failed": "the broker's certificate is not trusted, or is for another "
    "host name; give its authority as ssl.ca.location",
    r"ALERT.[\w ]*(CERTIFICATE|UNKNOWN.CA)": "the broker wants a client certificate that it "
    "trusts; check ssl.certificate.location and ssl.key.location",
    "(?<!mechanism )Handshake failed": "the TLS handshake failed; if this listener has no TLS, "
    "change security.protocol",
    # The broker hangs up just after its refusal, which a busy client may then never see.
    CLOSED_AT_LOGIN: _REFUSED,
}


def raise_known_cause(seen: str, brokers: str) -> None:
    for sign, cause in _CAUSES.items():
        if re.search(sign, seen, re.IGNORECASE):
            raise OperationError(f"could not reach Kafka at {brokers}: {cause}") from None
