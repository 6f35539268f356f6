"""The config file, the environment and flags, as `oldflame config` shows their sum."""

import shutil

import pytest

from shipping import Server, spool

CLEAN = "# Comment\nduration = 30s\nlabel = team=db\nunwind = dwarf\nverbose = yes\n"


def effective(oldflame, *arguments):
    done = oldflame("config", *arguments)
    assert done.returncode == 0, done.stderr
    return [line.split("  # ")[0].lower() for line in done.stdout.splitlines() if line[0] != "#"]


def write(folder, text):
    (folder / "conf").write_bytes(text.encode() if isinstance(text, str) else text)
    return "-c", "conf"


def test_flags_beat_the_environment_which_beats_the_file(oldflame, tmp_path):
    config = write(tmp_path, "duration = 1s\nfrequency = 1\nstack-size = 1K\nlabel = a=file\n"
                             "backend = dir=/file\n")
    oldflame.env.update(OLDFLAME_FREQUENCY="2", OLDFLAME_STACK_SIZE="2K", OLDFLAME_LABEL="b=env")
    shown = oldflame("config", *config, "--stack-size", "3K", "--backend", "dir=/flag").stdout
    for line in ("duration = 1s  # conf:1", "frequency = 2  # OLDFLAME_FREQUENCY",
                 "stack-size = 3K  # --stack-size", "unwind = auto  # default",
                 "label = a=file  # conf:4", "label = b=env  # OLDFLAME_LABEL"):
        assert line in shown.splitlines()
    assert "dir=/flag" in shown and "dir=/file" not in shown
    assert not any("backend" in line for line in effective(oldflame, *config, "--backend", ""))


def test_the_file_reaches_the_profile(warm_oldflame, program, tmp_path):
    config = write(tmp_path, "frequency = 5\nlabel = zone=a\nlabel = team=db\n")
    profile = warm_oldflame.record(*config, "--label", "zone=b", program("chain"), 100)
    assert profile.where(zone="b", team="db").count == profile.count > 50


def test_what_it_prints_is_a_config_file(oldflame, tmp_path):
    flags = ["--label", "note=a #1", "-d", "5s"]
    assert effective(oldflame, *write(tmp_path, oldflame("config", *flags).stdout)) == \
        effective(oldflame, *flags)


@pytest.mark.parametrize("text", [
    CLEAN.replace("\n", "\r\n"), CLEAN.replace("\n", "\r"), "\ufeff" + CLEAN, CLEAN.upper(),
    CLEAN.replace("\n", "\n\n \t"), CLEAN.replace(" = ", "="), CLEAN.rstrip(),
    CLEAN.replace("30s", '"30s"  # why'), CLEAN.replace("team=db", "'team=db'"),
    CLEAN.replace("\n", ";\n"), CLEAN.replace("\n", " ; it's so\n"),
    CLEAN.replace("30s", "\u201c30s\u201d"),
    CLEAN.replace("duration", "--duration"), CLEAN.replace(" ", "\u00a0")])
def test_files_as_people_save_them(text, oldflame, tmp_path):
    expected = effective(oldflame, *write(tmp_path, CLEAN))
    assert effective(oldflame, *write(tmp_path, text)) == expected


@pytest.mark.parametrize("text, message", [
    ("\r\n\r\nfrequncy = 9", "conf:3: unknown key 'frequncy'; did you mean 'frequency'?"),
    ("zzzzzzzz = 1", "conf:1: unknown key 'zzzzzzzz'; oldflame help lists them"),
    ("\nduration = soon", "conf:2: duration: 'soon' will not do; give a duration"),
    ("duration: 5s", "conf:1: duration: there is no '='; write duration = TIME"),
    ("verbose = maybe", "conf:1: verbose: 'maybe' is neither yes nor no"),
    ("every = 5s\nduration = 5s", "make it longer than --duration"),
    (CLEAN.encode("utf-16"), "save it as UTF-8"),
    ("#" * (2 << 20), "at most 1 MiB")], ids=lambda value: repr(value)[:30])
def test_an_error_names_its_place(text, message, oldflame, tmp_path):
    done = oldflame("config", *write(tmp_path, text))
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


@pytest.mark.parametrize("line, choices", [
    ("history-age = 30", "30d for days"), ("spool-age = 7", "7d for days"),
    ("history-age = 1M", "1min or 1months"), ("spool-age = 6m", "6min or 6months"),
    ("history-size = 2048", "2048M for megabytes"), ("spool-size = 4096", "4096M for megabytes"),
    ("symbol-cache-size = 512", "512M for megabytes")])
def test_a_bound_that_deletes_files_is_not_guessed(line, choices, cold_oldflame, tmp_path):
    done = cold_oldflame("config", *write(tmp_path, line))
    assert done.returncode == 2 and choices in done.stderr


@pytest.mark.parametrize("age, kept", [("30 days", 2), ("2w", 1), ("1 month", 2), ("90m", 0)])
def test_an_age_in_words_keeps_what_it_says(age, kept, oldflame):
    old = {spool(oldflame, age=days * 86400) for days in (1, 20, 40)}
    with Server() as server:
        oldflame.record("--backend", f"http={server.url} name=b timeout=1 minute",
                        "--spool-age", age, "--", "true")
    assert len(old.intersection(server.bodies)) == kept


@pytest.mark.parametrize("line, cause", [
    ("exclude = name:spin; noisy", "stray quote, ';' or '#'"),
    ("exclude = name:spin ; name:cron", "a comment or a further value"),
    ("exclude = name:\"spin", "stray quote"), ("exclude = spin cron", "one pattern or several"),
    ("exclude = name:spin cron", "one pattern or several"),
    ("exclude = name=spin", "write name:PATTERN"), ("exclude = [spin, cron]", "list as a,b"),
    ("exclude = name:spin|cron", "list as a,b"), ("label = team=\"db", "not closed"),
    ("label = dn=cn=a,ou=b", "put it in quotes"), ("label = team=db; ours", "put it in quotes"),
    ("label = team=a,env=", "env= has no value"), ("state-dir = ~/state", "only a shell expands"),
    ("backend = dir=/a,dir=/b", "a line or a flag of its own"),
    ("backend = dir=/a dir=/b", "second backend"), ("backend = dir=~/x", "only a shell expands"),
    ("backend = parca=http://a,http://b", "has a list"),
    ("backend = parca=http://a,tenant=b", "put a space between settings"),
    ("backend = parca=http://a tenant=b bearer-token-file /t", "bearer-token-file has no '='"),
    ("bearer-token-file = /t", "setting of a backend"),
    ("debuginfod = http://a,http://b", "a line or a flag of its own")])
def test_what_has_two_meanings_is_refused(line, cause, cold_oldflame, tmp_path):
    done = cold_oldflame("config", *write(tmp_path, line))
    assert done.returncode == 2 and cause in done.stderr


def test_a_flag_does_not_undo_the_files_excludes(cold_oldflame, tmp_path):
    config = write(tmp_path, "exclude = vault\n")
    shown = effective(cold_oldflame, *config, "--exclude", "cron")
    assert {"exclude = vault", "exclude = cron"} <= set(shown)
    assert "exclude = vault" not in effective(cold_oldflame, *config, "--exclude", "")


def test_a_flag_with_a_comment_is_refused(cold_oldflame):
    assert "takes no comment" in cold_oldflame("config", "--label", "team=db # ours").stderr


def test_quotes_lists_and_comments_reach_the_profile(warm_oldflame, program, tmp_path):
    for name in ("spin", "cron", "noisy", "kept"):
        shutil.copy(program("chain"), tmp_path / name)
    config = write(tmp_path, 'exclude = name:"spin", name:cron\nexclude = name:noisy ; too loud\n'
                             'label = team="pay, ments",env=b;\nservice = "a b" = sh, kept\n')
    warm_oldflame.env["OLDFLAME_LABEL"] = "'zone = eu'  # as systemd leaves it"
    profile = warm_oldflame.record(*config, "--", "sh", "-c",
                                   "for name in spin cron noisy kept; do ./$name 50; done")
    assert {sample.labels["comm"] for sample in profile.samples} - {"sh", "oldflame"} == {"kept"}
    assert profile.where(team="pay, ments", env="b", zone="eu").count == profile.count
    assert profile.where(comm="kept", service_name="a b").count > 0


def test_an_error_in_the_environment_names_the_variable(oldflame):
    oldflame.env["OLDFLAME_FREQUENCY"] = "fast"
    assert "OLDFLAME_FREQUENCY: 'fast' will not do" in oldflame("config").stderr


def test_secrets_are_hidden(oldflame, tmp_path):
    done = oldflame("config", *write(tmp_path, "backend = http=https://me:hunter2@localhost/x"))
    assert "localhost/x" in done.stdout and "hunter2" not in done.stdout + done.stderr


@pytest.mark.parametrize("line, shown", [
    ("frequency = 49Hz", "frequency = 49Hz"), ("frequency = 2 kHz", "frequency = 2 kHz"),
    ("backend =", "event = cpu"),
    ("backend = pyroscope = http://a", "backend = pyroscope=http://a")])
def test_lines_that_mean_one_thing(cold_oldflame, tmp_path, line, shown):
    (tmp_path / "conf").write_text(line)
    done = cold_oldflame("config", "-c", "conf")
    assert done.returncode == 0 and shown in done.stdout, done.stderr
