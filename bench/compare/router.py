"""What differs for a table whose two ranks have bench/router between them."""

from pathlib import Path

from .plan import Peer

ROUTER = str(Path(__file__).resolve().parents[1] / "router")
HOSTS = ("10.78.0.1", "10.78.1.1")
LINK_GB_PER_S = 0.125
# Of the link's rate, headers included. TCP's own headers leave 95.6%.
LINK_TARGET = 0.9


def command(program: str, peer: Peer | None, mpiexec: str = "") -> list[str]:
    """The script binds each host to a core."""
    if peer is None:
        return [ROUTER, "colane", program]
    hosts = ",".join(HOSTS)
    if peer.library == "mpich":
        options = ["-hosts", hosts, "-localhost", HOSTS[0], "-launcher", "ssh", "-launcher-exec", ROUTER]
    else:
        options = ["--host", hosts, "--mca", "plm_ssh_agent", ROUTER, "--leave-session-attached", "--allow-run-as-root"]
    return [ROUTER, "launcher", mpiexec, "-n", "2", "--bind-to", "none", *options, *peer.options.split(), program]


def at_link_rate(figure: str, size: int) -> float | None:
    """What a figure would be if the payload alone filled the link; None if the link does not bound it."""
    return {"bulk_gb_per_s": LINK_GB_PER_S, "us": size / LINK_GB_PER_S / 1000}.get(figure)
