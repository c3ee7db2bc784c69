"""One TLS context for all clients. kafka-python would load the files anew for each connection,
report a bad one as a timeout, and let OpenSSL prompt for a key's password.
"""

import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from stream_bandit.errors import InputError


def tls_context(properties: Mapping[str, Any]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.check_hostname = properties.get("ssl_check_hostname", True)
    with _loading("ssl.ca.location is not a PEM file of certificates"):
        if authorities := properties.get("ssl_cafile"):
            context.load_verify_locations(authorities)
        else:
            context.load_default_certs()
    if certificate := properties.get("ssl_certfile"):
        with _loading(
            "ssl.certificate.location and ssl.key.location are not a PEM certificate and its key, "
            "or ssl.key.password is wrong"
        ):
            password = properties.get("ssl_password", "")
            context.load_cert_chain(certificate, properties.get("ssl_keyfile"), lambda: password)
    if revoked := properties.get("ssl_crlfile"):
        with _loading("ssl.crl.location is not a PEM revocation list"):
            context.load_verify_locations(revoked)
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
    if ciphers := properties.get("ssl_ciphers"):
        with _loading("ssl.ciphers names no cipher that OpenSSL has"):
            context.set_ciphers(ciphers)
    return context


@contextmanager
def _loading(complaint: str) -> Iterator[None]:
    try:
        yield
    except OSError, ValueError:
        raise InputError(complaint) from None
