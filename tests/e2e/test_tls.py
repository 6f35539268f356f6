"""Profiles and symbols over TLS, to nginx."""

import os
import tempfile

import pytest

import pprof
from harness import USES_HOST_LIBCURL, free_port, needs_root, run
from shipping import (BUILD_ID, flush, make_certificates, nginx, queue_symbols, recipe, secret,
                      spool, stored)


@pytest.fixture
def web_server(tmp_path):
    """nginx and oldflame as the manual sets them up. Yields the backend setting."""
    make_certificates(tmp_path)
    port = free_port()
    (tmp_path / "users").write_text("agent:{PLAIN}s3cret word\n")
    secret(tmp_path / "password", "\ufeffagent:s3cret word\r\n\r\n")
    config, server = recipe("A web server", **{
        "profiles.example.com": f"127.0.0.1:{port}", "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/oldflame": tmp_path, "/etc/nginx": tmp_path, "/srv/profiles": tmp_path / "root"})
    with nginx(tmp_path, server):
        yield config.split(" = ", 1)[1].strip()


def test_nginx_takes_a_put_over_tls(oldflame, tmp_path, web_server, program):
    done = oldflame("record", "--backend", web_server, "--label", "host=web 1",
                    "-o", oldflame.output, "--", program("chain"), 300)
    assert (done.returncode, done.stderr) == (0, "")
    [arrived] = tmp_path.glob("root/web 1/20??-??-??/*.pb.gz")
    assert arrived.read_bytes() == oldflame.output.read_bytes()
    assert pprof.read(arrived).count > 0


@pytest.mark.parametrize("without, remedy", [
    (["ca-file"], "ca-file="), (["cert-file", "key-file"], "cert-file="),
    (["basic-auth-file"], "credentials")])
def test_what_tls_or_nginx_rejects_stays_in_the_spool(oldflame, web_server, without, remedy):
    spool(oldflame)
    queued = queue_symbols(oldflame, BUILD_ID, b"symbols")
    words = [word for word in web_server.split() if word.split("=")[0] not in without]
    assert remedy in flush(oldflame, " ".join(words), status=75)
    assert queued.exists()
    mend = " insecure=yes" if without == ["ca-file"] else ""
    flush(oldflame, " ".join(words) + mend if mend else web_server)
    assert (oldflame.folder / "root/buildid" / BUILD_ID / "debuginfo").read_bytes() == b"symbols"


def test_a_certificate_for_another_name_is_rejected(oldflame, web_server):
    spool(oldflame)
    assert "certificate" in flush(oldflame, web_server.replace("127.0.0.1", "localhost"), status=75)


def test_the_hosts_lowest_tls_version_is_kept_to(oldflame, tmp_path):
    if not USES_HOST_LIBCURL:
        pytest.skip("the portable binary reads crypto-policies instead, as the next test shows")
    make_certificates(tmp_path)
    port = free_port()
    backend = f"http=https://127.0.0.1:{port}/ ca-file={tmp_path}/ca.pem"
    spool(oldflame)
    # The shipper reads it without privilege.
    with tempfile.NamedTemporaryFile("w") as policy, nginx(tmp_path, f"""server {{
            listen 127.0.0.1:{port} ssl; ssl_protocols TLSv1.2; ssl_certificate server.pem;
            ssl_certificate_key server.key; return 204; }}"""):
        os.chmod(policy.name, 0o644)
        print("openssl_conf=a\n[a]\nssl_conf=b\n[b]\nsystem_default=c\n[c]\nMinProtocol=TLSv1.3",
              file=policy, flush=True)
        strict = {**oldflame.env, "OPENSSL_CONF": policy.name}
        assert "protocol version" in flush(oldflame, backend, status=75, env=strict)
        flush(oldflame, backend)


@needs_root
@pytest.mark.parametrize("line, is_allowed", [
    ("TLS.MinProtocol = TLSv1.2\nDTLS.MinProtocol = DTLSv1.2", True),
    ("TLS.MinProtocol = TLSv1.3", False), ("MinProtocol = TLSv1.3", False),
    ("CipherString = @SECLEVEL=2:kEECDH:-AES128", False),
    ("CipherString = @SECLEVEL=4:kEECDH", False),
    ("Groups = *?X25519MLKEM768/*X25519:secp256r1", True),
    ("Groups = *?X25519MLKEM768/secp384r1", False),
    ("SignatureAlgorithms = ?mldsa44:ECDSA+SHA256", True),
    ("SignatureAlgorithms = ?mldsa44:rsa_pss_rsae_sha256", False)])
def test_the_portable_binary_keeps_to_crypto_policies(line, is_allowed, oldflame, tmp_path):
    if USES_HOST_LIBCURL:
        pytest.skip("the host's own OpenSSL sees to that")
    make_certificates(tmp_path)
    (tmp_path / "policy").write_text(f"{line}\n\n[openssl_init]\nalg_section = evp_properties\n")
    port, folder = free_port(), "/etc/crypto-policies/back-ends"
    script = (f"mount -t tmpfs none /etc && mkdir -p {folder} && "
              f'cp policy {folder}/opensslcnf.config && exec "$@"')
    spool(oldflame)
    with nginx(tmp_path, f"""server {{
            listen 127.0.0.1:{port} ssl; ssl_protocols TLSv1.2; ssl_ecdh_curve prime256v1;
            ssl_ciphers ECDHE-ECDSA-AES128-GCM-SHA256; ssl_certificate server.pem;
            ssl_certificate_key server.key; return 204; }}"""):
        flush(oldflame, f"http=https://127.0.0.1:{port}/ ca-file={tmp_path}/ca.pem",
              status=0 if is_allowed
              else 75, under=["unshare", "--mount", "sh", "-c", script, "sh"])
    assert len(stored(oldflame, "spool")) == (not is_allowed)


def test_nothing_is_lost_while_a_certificate_has_expired(oldflame, tmp_path):
    make_certificates(tmp_path)
    run("sh", "-c", "openssl req -new -key server.key -subj /CN=127.0.0.1 | openssl x509 -req "
        "-CA ca.pem -CAkey ca.key -days -1 -out expired.pem", cwd=tmp_path)
    port, profile, symbols = free_port(), spool(oldflame), os.urandom(100_000)
    queued = queue_symbols(oldflame, BUILD_ID, symbols)
    url = f"https://127.0.0.1:{port}"
    backend = f"http={url}/{{name}} method=PUT symbols-url={url} ca-file={tmp_path}/ca.pem"

    def serving(certificate):
        return nginx(tmp_path, f"""server {{ listen 127.0.0.1:{port} ssl; root {tmp_path}/root;
            ssl_certificate {certificate}; ssl_certificate_key server.key;
            dav_methods PUT; create_full_put_path on; }}""")
    with serving("expired.pem"):
        assert "expired" in flush(oldflame, backend, status=75)
    assert queued.exists() and len(stored(oldflame, "spool")) == 1
    with serving("server.pem"):
        flush(oldflame, backend)
    assert [path.read_bytes() for path in tmp_path.glob("root/*.pb.gz")] == [profile]
    assert (tmp_path / "root/buildid" / BUILD_ID / "debuginfo").read_bytes() == symbols


def test_nginx_and_a_folder_take_symbols_once(oldflame, tmp_path, web_server):
    content = os.urandom(3_000_000)
    queued = queue_symbols(oldflame, BUILD_ID, content)
    flush(oldflame, web_server, "--backend=dir=out")
    for root in ["root", "out"]:
        assert (tmp_path / root / "buildid" / BUILD_ID / "debuginfo").read_bytes() == content
    assert not queued.exists()
