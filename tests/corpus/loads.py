"""Unmodified programs under load. Each takes a Place, and yields a shell command that lasts about
`seconds`. All servers listen on loopback only."""

import contextlib
import random
from dataclasses import dataclass
from pathlib import Path

import workloads
from harness import free_port, run
from workloads import repeated, script


@dataclass
class Place:
    folder: Path
    seconds: int
    conda: Path
    shared: Path  # for inputs that are made once

    def made(self, name, command):
        if not (self.shared / name).exists():
            run("sh", "-c", command.replace("OUT", str(self.shared / name)))
        return self.shared / name

    @property
    def text(self):
        return self.made("text", "cat /usr/include/*.h /usr/include/linux/*.h >OUT")

    @property
    def video(self):
        return self.made("video.y4m", "ffmpeg -v error -f lavfi -i testsrc2=size=640x360 "
                         "-vf noise=alls=12:allf=t -frames 40 -pix_fmt yuv420p OUT")


LOADS = {}


def load(name, command):
    """`command` is a function of the place."""
    LOADS[name] = contextlib.contextmanager(lambda place: iter_once(command(place)))


def iter_once(value):
    yield value


def again(name, command):
    load(name, lambda place: repeated(command(place), place.seconds))


def interpreted(name, program, source):
    """SECONDS in the source stands for the time."""
    load(name, lambda place: f"{program.format(conda=place.conda / 'bin')} " + str(
        script(place.folder, "source", source.replace("SECONDS", str(place.seconds)))))


for workload in (workloads.postgres, workloads.redis, workloads.sqlite, workloads.python,
                 workloads.perl, workloads.compiler, workloads.storm):
    LOADS[{"compiler": "g++"}.get(workload.__name__, workload.__name__)] = (
        lambda place, workload=workload: workload(place.folder, place.seconds))

NUMPY = """
import time, numpy, scipy.fft, scipy.linalg
a = numpy.random.default_rng(1).random((500, 500))
end = time.time() + SECONDS
while time.time() < end:
    a @ a.T.copy(), a.astype("f") @ a.astype("f"), (a + 1j) @ a, a @ a[0]
    scipy.linalg.lu(a), scipy.linalg.qr(a[:200]), scipy.fft.fft2(a), numpy.sort(a), numpy.exp(a)
"""
for core in ("Haswell", "Zen", "Sandybridge", "Nehalem"):
    interpreted(f"numpy, OpenBLAS for {core}",
                f"OPENBLAS_NUM_THREADS=1 OPENBLAS_CORETYPE={core} /usr/bin/python3", NUMPY)
interpreted("numpy (conda-forge)", "{conda}/python", NUMPY)

GEVENT = """
import gevent, json, time
end = time.time() + SECONDS
def work(n):
    while time.time() < end:
        json.loads(json.dumps(list(range(2000 + n))))
        gevent.sleep(0)
gevent.joinall([gevent.spawn(work, n) for n in range(20)])
"""
interpreted("gevent", "/usr/bin/python3", GEVENT)
interpreted("gevent (conda-forge)", "{conda}/python", GEVENT)

RUBY = """
stop = Time.now + SECONDS
numbers = Enumerator.new { |out| loop { out << (1..300).map { |i| (i * 7919).to_s }.sort.join } }
numbers.next.scan(/1\\d/).size while Time.now < stop
"""
interpreted("ruby, with fibers", "/usr/bin/ruby", RUBY)
interpreted("ruby (conda-forge)", "{conda}/ruby", RUBY)
interpreted("php, with fibers", "/usr/bin/php -d pcre.jit=0", """<?php
$stop = microtime(true) + SECONDS;
$fiber = new Fiber(function () { for (;;) { $a = range(3000, 1); sort($a);
    Fiber::suspend(md5(preg_replace('/1\\d/', 'x', json_encode($a)))); } });
for ($fiber->start(); microtime(true) < $stop;) $fiber->resume();
""")
LUA = """
local stop = os.clock() + SECONDS
while os.clock() < stop do
    local t = {}
    for i = 1, 5000 do t[i] = tostring(i * 7919 % 10007):gsub("1", "x") end
    table.sort(t)
end
"""
interpreted("lua", "lua5.4", LUA)
interpreted("luajit, interpreter", "luajit -joff", LUA)
NODE = """
const zlib = require("zlib"), crypto = require("crypto"), stop = Date.now() + SECONDS * 1000;
while (Date.now() < stop) {
  const text = JSON.stringify(Array.from({length: 3000}, (_, i) => ({i, s: `${i * 7}`})));
  crypto.createHash("sha512").update(zlib.gzipSync(text)).digest();
  JSON.parse(text).sort((a, b) => a.s < b.s ? -1 : 1);
}
"""
interpreted("node", "/usr/bin/node", NODE)
interpreted("node (conda-forge)", "{conda}/node", NODE)
interpreted("pari, on GMP", "gp -q -s 64M <", """
while(getabstime()<SECONDS*1000, a=random(2^200000); gcd(a^2+1, a+7); nextprime(random(2^900)))
""")

CIPHERS = ("sha512", "sha256", "sha1", "sha3-256", "aes-128-gcm", "aes-128-cbc", "aes-256-xts",
           "chacha20-poly1305")


def openssl(program):
    speeds = [f"-bytes 2048 -evp {name}" for name in CIPHERS]
    speeds += ["rsa2048", "ecdsap256", "ecdhx25519"]
    return "; ".join(f"timeout 0.4 {program} speed {speed} 2>&1" for speed in speeds) + "; :"


load("openssl", lambda place: openssl("/usr/bin/openssl"))
load("openssl (conda-forge)", lambda place: openssl(place.conda / "bin/openssl"))
again("gpg", lambda place: "; ".join(
    f"gpg -q --homedir {place.folder} --no-autostart --print-md {digest} {place.text} {place.text}"
    for digest in ("sha512", "sha256", "sha1", "ripemd160")))
again("fftw", lambda _: "fftw-wisdom -n -m cof4096 rof3000 cif96x96")

again("x264", lambda place: f"x264 --quiet --no-progress -o /dev/null {place.video} 2>&1")
again("x265", lambda place: f"x265 --preset fast -o /dev/null {place.video} 2>&1")
again("vp9", lambda place: f"vpxenc -q --codec=vp9 --rt --cpu-used=5 -o /dev/null {place.video}")
again("dav1d", lambda place: "dav1d -q -o /dev/null --muxer null -i " + str(place.made(
    "video.ivf", f"ffmpeg -v error -stream_loop 3 -i {place.video} -c:v libsvtav1 -preset 12 "
    "-crf 15 OUT")))
again("ffmpeg", lambda place: f"ffmpeg -v error -nostdin -stream_loop 9 -i {place.video} "
      "-vf scale=1280:720 -c:v mpeg4 -f null -")
again("libjpeg-turbo", lambda place: "cjpeg " + str(place.made(
    "image.ppm", f"ffmpeg -v error -i {place.video} -frames 1 -s 5000x3000 OUT")) + " | djpeg")

for packer in ("xz -3", "bzip2", "pigz", "lz4 -9", "zstd -9", "brotli -q 7"):
    again(packer.split()[0], lambda place, packer=packer:
          f"{packer} -c <{place.text} | {packer.split()[0]} -d -c")
again("zstd (conda-forge)", lambda place:
      f"{place.conda}/bin/zstd -9 -c <{place.text} | {place.conda}/bin/zstd -d -c")

again("clang", lambda place: "clang++ -O2 -c -o /dev/null " + str(
    script(place.folder, "work.cc", workloads.CXX)))
load("go build", lambda place: f"GOCACHE={place.folder}/cache timeout {place.seconds} "
     "go build net/http; :")
again("git", lambda place: f"rm -rf {place.folder}/git; export GIT_DIR={place.folder}/git; "
      "git init -q && git --work-tree /usr/include/linux add /usr/include/linux")
SEARCH = r"-c '\w+_\w+\(.*\b[A-Z]{3}' /usr/include"
again("ripgrep", lambda place: f"/usr/bin/rg {SEARCH}")
again("ripgrep (conda-forge)", lambda place: f"{place.conda}/bin/rg {SEARCH}")
again("Boost.Fiber", lambda place: place.made(
    "fibers", f"g++ -O2 -o OUT {Path(__file__).parent}/boost_fibers.cc "
    "-lboost_fiber -lboost_context"))


def served(server, is_ready, client, seconds):
    return (f"{server} >/dev/null 2>&1 & until {is_ready} >/dev/null 2>&1; do sleep 0.1; done; "
            f"{repeated(client, seconds)}; kill $!; wait")


def web(name, config, server, options="-k"):
    """PORT, HOME and CONFIG are filled in."""
    def command(place):
        port = free_port()

        def fill(text):
            return (text.replace("PORT", str(port)).replace("HOME", str(place.folder))
                    .replace("CONFIG", str(place.folder / "config")))
        script(place.folder, "config", fill(config))
        chance = random.Random(1)
        script(place.folder, "page.html", " ".join(str(chance.random()) for _ in range(1000)))
        place.folder.chmod(0o755)
        url = f"http://127.0.0.1:{port}/page.html"
        return served(fill(server), f"curl -s --noproxy '*' {url}",
                      f"ab -q {options} -H 'Accept-Encoding: gzip' -c 4 -n 2000 {url}",
                      place.seconds)
    load(name, command)


web("nginx", """daemon off; pid HOME/pid; error_log HOME/log; events {}
http { access_log off; gzip on; client_body_temp_path HOME;
       server { listen 127.0.0.1:PORT; root HOME; } }""", "nginx -c CONFIG", "")
web("apache", """ServerName localhost
Listen 127.0.0.1:PORT
PidFile HOME/pid
ErrorLog HOME/log
User nobody
DocumentRoot HOME
LoadModule mpm_event_module /usr/lib/apache2/modules/mod_mpm_event.so
LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
""", "apache2 -f CONFIG -DFOREGROUND")
web("haproxy", """defaults
  mode http
  timeout client 5s
frontend page
  bind 127.0.0.1:PORT
  http-request return status 200 content-type text/plain lf-string "%[path,sha2(512),hex]"
""", "haproxy -db -f CONFIG")
web("caddy", """{
  admin off
  auto_https off
}
http://127.0.0.1:PORT {
  bind 127.0.0.1
  root * HOME
  encode gzip
  file_server
}
""", "env XDG_CONFIG_HOME=HOME XDG_DATA_HOME=HOME caddy run --adapter caddyfile --config CONFIG")


def etcd(place):
    url, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    body = script(place.folder, "body", '{"key": "a2V5", "value": "dmFsdWU="}')
    return served(f"etcd --data-dir {place.folder}/data --listen-client-urls {url} "
                  f"--advertise-client-urls {url} --listen-peer-urls {peer} --unsafe-no-fsync",
                  f"curl -sf --noproxy '*' {url}/health",
                  f"ab -q -k -l -c 8 -n 2000 -p {body} {url}/v3/kv/put", place.seconds)


def memcached(place):
    port = free_port()
    client = script(place.folder, "client.py", f"""
import socket
with socket.create_connection(("127.0.0.1", {port})) as server:
    for turn in range(500):
        server.sendall(b"".join(b"set k%d 0 0 5 noreply\\r\\nvalue\\r\\n" % i for i in range(300))
                       + b"version\\r\\n")
        server.recv(100)
""")
    return served(f"memcached -u nobody -l 127.0.0.1 -p {port}", f"/usr/bin/python3 {client}",
                  f"/usr/bin/python3 {client}", place.seconds)


def mariadb(place):
    (place.folder / "data").mkdir()
    client = f"mariadb --no-defaults -S {place.folder}/socket -e"
    work = ("create or replace database d; use d; create table t (i int primary key, s char(32), "
            "key (s)) select seq i, md5(seq) s from seq_1_to_50000; "
            "select count(*) from t a join t b using (s)")
    return served(f"mariadbd --no-defaults --user=root --skip-grant-tables --skip-networking "
                  f"--datadir={place.folder}/data --socket={place.folder}/socket",
                  f"{client} 'select 1'", f"{client} '{work}'", place.seconds)


for server in (etcd, memcached, mariadb):
    load(server.__name__, server)
