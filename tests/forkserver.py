"""`slopelab` and `dvc` as forks of a process that has their libraries loaded already.

Importing those takes several times as long as most commands do. Each command is still a process
of its own, with its caller's directory, environment and streams. It is killed when its caller is. A
test of start-up, signals or child processes passes `cold_start=True`.
"""

import atexit
import gc
import marshal
import os
import select
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module, invalidate_caches
from pathlib import Path

COMMANDS = {"slopelab": "slopelab.cli.main", "dvc": "dvc.cli"}
LIBRARIES = {
    "slopelab": """
        numpy pandas scipy.linalg scipy.optimize scipy.signal scipy.sparse scipy.special scipy.stats
        pyarrow.compute pyarrow.csv pyarrow.parquet pyarrow.dataset msgspec jinja2 tqdm psutil bs4
        filelock ruamel.yaml hydra hydra.utils matplotlib.figure matplotlib.backends.backend_agg
        matplotlib.backends.backend_svg mlflow mlflow.pyfunc mlflow.models
        alembic.command alembic.config sqlalchemy.dialects.sqlite threadpoolctl
        mlflow.store.tracking.sqlalchemy_store mlflow.store.model_registry.sqlalchemy_store
        slopelab.cli.main slopelab.cli.run slopelab.pipeline.stages
        slopelab.reporting.html.run_report
        slopelab.readers.training_rows slopelab.sweep.driver slopelab.tracking.runs
    """,
    "dvc": """
        dvc.cli.parser dvc.repo dvc.repo.reproduce dvc.repo.index dvc.repo.experiments dvc.stage
        dvc.parsing dvc.dvcfile dvc.ignore dvc.scm dvc.config_schema dvc.analytics dvc.updater
        dvc_data.index dvc_data.hashfile.build networkx pygit2 dulwich.porcelain ruamel.yaml
        rich.console scmrepo.git pyparsing dvc_render dvc.repo.plots
        dvc.repo.metrics dvc.repo.params dvc.cachemgr dvc.data_cloud configobj platformdirs
    """,
}
# Run by a bare interpreter, which starts in a few milliseconds.
CLIENT_SOURCE = """
import _socket, marshal, posix, sys
client = _socket.socket(_socket.AF_UNIX)
client.connect(sys.argv[1])
streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
client.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
client.sendall(marshal.dumps((sys.argv[2:], posix.getcwd(), posix.environ)))
client.shutdown(_socket.SHUT_WR)
posix._exit((client.recv(1) or b"\\xff")[0])
"""


@contextmanager
def start_fork_servers():
    """Yield a directory of client scripts to prepend to PATH. Servers import on first use."""
    with tempfile.TemporaryDirectory() as directory:  # short, as a socket's path must be
        servers = []
        for command in COMMANDS:
            address, script = f"{directory}/{command}.socket", Path(directory, command)
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(address)
                listener.listen(64)
                argv = [sys.executable, "-P", __file__, command, str(listener.fileno())]
                servers.append(
                    subprocess.Popen(argv, stdin=subprocess.PIPE, pass_fds=[listener.fileno()])
                )
            client = shlex.join([sys.executable, "-ISc", CLIENT_SOURCE, address])
            _write_script(script, f'exec {client} "$@"')
        # A stage re-executes its project's own source with `python -m slopelab`.
        _write_script(
            Path(directory, "interpreter"),
            f'[ "$1 $2" = "-m slopelab" ] && shift 2 && exec {directory}/slopelab "$@"\n'
            f'exec {shlex.quote(sys.executable)} "$@"',
        )
        # Like `python -c`, for code that needs a process of its own and imports MLflow.
        _write_script(Path(directory, "with-mlflow"), f'exec {directory}/slopelab -c "$1"')
        try:
            yield directory
        finally:
            for server in servers:
                server.kill()
                server.communicate()


def _write_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def serve_requests(command, listener):
    """Fork once for each client connection."""
    base_sys_path = [entry for entry in sys.path if entry not in _get_python_path()]
    signal.signal(signal.SIGCHLD, _reap_children)
    is_loaded, exit_stack = False, ExitStack()
    atexit.register(exit_stack.close)  # before any library's, so that it runs after them all
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:  # or pytest has died
        if not is_loaded:
            _preload_libraries(command)
            is_loaded = True
        connection, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            run_forked_command(command, connection, base_sys_path, exit_stack)
        connection.close()


def _reap_children(*_):
    """Wait for exited children. Ignoring SIGCHLD would hide their CPU time."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _preload_libraries(command):
    gc.disable()
    for library in LIBRARIES[command].split():
        import_module(library)
    if command == "slopelab":
        import_module("sqlalchemy.orm").configure_mappers()
    gc.freeze()
    gc.enable()


def run_forked_command(command, connection, base_sys_path, exit_stack):
    """Run the client's command and exit normally, since joblib stops its workers at exit."""
    for descriptor, stream in enumerate(socket.recv_fds(connection, 1, 3)[1]):
        os.dup2(stream, descriptor)
        os.close(stream)
    argv, directory, environment = marshal.loads(connection.makefile("rb").read())
    os.setsid()
    threading.Thread(target=_exit_on_disconnect, args=[connection], daemon=True).start()
    sys.stdout = sys.__stdout__ = os.fdopen(1, "w", closefd=False)
    sys.stderr = sys.__stderr__ = os.fdopen(2, "w", 1, errors="backslashreplace", closefd=False)
    if command == "slopelab":
        sys.executable = str(Path(connection.getsockname()).with_name("interpreter"))
    os.chdir(directory)
    os.environ.clear()
    os.environb.update(environment)
    sys.argv, sys.path[:] = [command, *argv], _get_python_path() + base_sys_path
    invalidate_caches()
    # A checkout has its own source, and a logged model may bring one.
    is_code = argv[:1] == ["-c"]
    if is_code or any(Path(entry, "slopelab").is_dir() for entry in _get_python_path()):
        for name in [name for name in sys.modules if name.partition(".")[0] == "slopelab"]:
            del sys.modules[name]
    code = 1
    try:
        code = exec(argv[1], {}) if is_code else import_module(COMMANDS[command]).main()
    except SystemExit as exit_request:
        code = exit_request.code
    except BaseException:
        traceback.print_exc()
    exit_stack.callback(_send_exit_code, connection, code)
    sys.exit()


def _send_exit_code(connection, code):
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
        connection.send(bytes([code or 0]))
    os._exit(0)  # interpreter shutdown would take longer than the command


def _exit_on_disconnect(connection):
    poller = select.poll()
    poller.register(connection, select.POLLHUP)
    poller.poll()
    os.killpg(0, signal.SIGKILL)


def _get_python_path():
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return [str(Path(entry).absolute()) for entry in entries if entry]


if __name__ == "__main__":
    serve_requests(sys.argv[1], socket.socket(fileno=int(sys.argv[2])))
