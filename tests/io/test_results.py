"""Every way of writing a file: its permissions, a full disk, and a termination signal."""

import os
import signal
import stat
import struct
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import invariantc as ic
from invariantc.io.results import replacing
from tests.cli.running import refusal, run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's permissions")
as_root = pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="needs other users")

ACL = "system.posix_acl_access"
NOBODY = 65534


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(ic.__file__).parents[1]))
    monkeypatch.chdir(tmp_path)
    umask = os.umask(0o022)
    yield
    os.umask(umask)


def earlier(name, mode=0o644):
    path = Path(name)
    path.write_text("earlier")
    path.chmod(mode)
    return path


def write(name):
    with replacing(Path(name)) as scratch:
        scratch.write_text("new")


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def files():
    return {path.name: path.read_text() for path in Path().iterdir()}


def python(code):
    head = "import os, signal, pathlib; from invariantc.io.results import replacing\n"
    command = [sys.executable, "-B", "-c", head + textwrap.dedent(code)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def command(line):
    def save(name):
        np.save("x.npy", ic.spiked_tensor((5, 6, 7), 40, rng=0)[0])
        assert run(line.format(name)).exit_code == 0

    return save


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npz", lambda name: ic.save_model(ic.models.CP(1).fit(np.ones((2, 2, 4))), name)),
        ("a.csv", lambda name: ic.atlas(3, 2).save(name)),
        ("a.json", command("detect x.npy -o {}")),
        ("a.npz", command("recover x.npy -o {}")),
        ("a.png", command("recover x.npy --plot {}")),
        ("a.npy", command("fit tucker x.npy --rank 1,1,1 -o {}")),
        ("a.txt", command("enumerate --degree 2 -o {}")),
    ],
)
def test_a_private_file_stays_private(name, save):
    path = earlier(name, 0o600)
    save(name)
    assert path.read_bytes() != b"earlier"
    assert mode_of(path) == 0o600


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664, 0o755])
def test_the_mode_is_kept_and_nobody_else_reaches_the_unfinished_file(mode):
    with replacing(earlier("a.txt", mode)) as scratch:
        scratch.write_text("new")
        assert not mode_of(scratch.parent) & 0o077
    assert (mode_of("a.txt"), files()) == (mode, {"a.txt": "new"})


def test_a_new_file_follows_the_umask():
    os.umask(0o027)
    write("a.txt")
    assert mode_of("a.txt") == 0o640


def test_a_symbolic_link_stays_one_and_its_target_keeps_its_mode():
    Path("link.txt").symlink_to(earlier("a.txt", 0o600))
    write("link.txt")
    assert Path("link.txt").is_symlink()
    assert (mode_of("a.txt"), files()) == (0o600, {"a.txt": "new", "link.txt": "new"})


def test_a_pipe_is_not_replaced():
    os.mkfifo("pipe")
    Path("a.txt").symlink_to("pipe")
    assert "a pipe" in refusal("enumerate --degree 2 -o a.txt")
    assert Path("pipe").is_fifo()


def access_list(user):
    """Owner rw-, that user r--, group ---, mask r--, others ---, as the kernel stores it."""
    entries = [(1, 6, -1), (2, 4, user), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def test_an_access_list_is_kept_and_none_is_inherited():
    listed, plain = earlier("listed.txt"), earlier("plain.txt", 0o640)
    try:
        os.setxattr(listed, ACL, access_list(1234))
        os.setxattr(".", "system.posix_acl_default", access_list(4321))
    except OSError:
        pytest.skip("this file system has no access lists")
    write(listed)
    write(plain)
    assert os.getxattr(listed, ACL) == access_list(1234)
    assert (ACL in os.listxattr(plain), mode_of(plain)) == (False, 0o640)


@as_root
def test_the_owner_and_the_group_are_kept():
    os.chown(earlier("a.txt", 0o640), 1234, 4321)
    write("a.txt")
    assert (os.stat("a.txt").st_uid, os.stat("a.txt").st_gid) == (1234, 4321)


def test_a_group_that_cannot_be_kept_passes_no_rights_to_another(monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    if (other := next(iter({*os.getgroups()} - {os.getegid()}), None)) is None and os.geteuid():
        pytest.skip("needs a second group")
    os.chown(earlier("a.txt", 0o664), -1, other or NOBODY)
    monkeypatch.setattr(os, "chown", refuse)
    write("a.txt")
    assert mode_of("a.txt") == 0o644


def test_a_read_only_file_is_refused_before_the_work(monkeypatch):
    earlier("a.txt", 0o444)
    if not os.geteuid():  # root may write to any file, so answer as the system does to an owner
        monkeypatch.setattr(os, "access", lambda path, how: not how & ~(mode_of(path) >> 6))
    assert "read-only" in refusal("enumerate --degree 2 -o a.txt")
    with pytest.raises(ic.FileError, match="read-only"):
        write("a.txt")
    assert files() == {"a.txt": "earlier"}


def test_a_write_that_runs_out_of_room_names_the_cause_and_keeps_the_earlier_file():
    """NumPy reports the longer write without a cause, and the shorter not at all."""
    earlier("a.npy")
    done = python("""
        import resource, numpy
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        for size in 200, 100_000:
            try:
                with replacing(pathlib.Path("a.npy")) as scratch:
                    numpy.save(scratch, numpy.ones(size))
            except ValueError as error:
                print(error)
    """)
    assert done.stdout == "cannot write a.npy: File too large.\n" * 2
    assert files() == {"a.npy": "earlier"}


def test_an_error_without_a_number_keeps_its_own_words():
    with pytest.raises(ic.FileError, match=r"a\.png: encoder error"), replacing(Path("a.png")):
        raise OSError("encoder error")


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_terminated_command_leaves_only_the_earlier_file(name):
    earlier("a.txt")
    line = [sys.executable, "-m", "invariantc", "enumerate", "--degree", "18", "-o", "a.txt"]
    with subprocess.Popen(
        line,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # even under nohup
    ) as process:
        while not any(scratch.stat().st_size for scratch in Path().glob("*/*")):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.Signals[name])
        _, errors = process.communicate(timeout=30)
    assert (process.returncode, errors) == (-signal.Signals[name], b"")
    assert files() == {"a.txt": "earlier"}


@pytest.mark.parametrize(
    ("setup", "status", "left"),
    [
        ("", -signal.SIGTERM, "earlier"),
        ("signal.signal(signal.SIGTERM, lambda *_: exit(3))", 3, "earlier"),
        ("signal.signal(signal.SIGTERM, signal.SIG_IGN)", 0, "new"),
        ("import faulthandler; faulthandler.register(signal.SIGTERM)", 0, "new"),
    ],
)
def test_in_a_users_process_the_signal_does_what_the_user_set(setup, status, left):
    earlier("a.txt")
    done = python(f"""
        {setup}
        with replacing(pathlib.Path("a.txt")) as scratch:
            scratch.write_text("new")
            os.kill(os.getpid(), signal.SIGTERM)
        os.kill(os.getpid(), signal.SIGTERM)
    """)
    assert (done.returncode, files()) == (status, {"a.txt": left})


def test_the_handlers_are_given_back_and_any_thread_can_write():
    before = list(map(signal.getsignal, signal.Signals))
    write("a.txt")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(write, "b.txt").result()
    assert list(map(signal.getsignal, signal.Signals)) == before
    assert files() == {"a.txt": "new", "b.txt": "new"}
