import ssl

from tests.harness.commands import run


def self_signed(folder, name):
    """The file to trust, and a server's context, for a subject such as DNS:hooks.test or IP:127.0.0.1."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    making = ["-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-days", 2]
    subject = ["-subj", "/CN=test", "-addext", f"subjectAltName={name}"]
    run("openssl", "req", *making, *subject, "-keyout", key, "-out", certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return certificate, context
