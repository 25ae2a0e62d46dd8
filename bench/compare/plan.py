"""What is run, against whom, and the targets."""

from dataclasses import dataclass, field

KIB = 1024
MIB = 1024 * KIB
COLANE = "colane"


@dataclass(frozen=True)
class Peer:
    """One way to configure an MPI library."""

    name: str
    library: str
    options: str = ""
    environment: dict[str, str] = field(default_factory=dict)
    only_collectives: bool = False


@dataclass(frozen=True)
class Job:
    """One launch of a benchmark. It measures many rows."""

    suite: str
    milliseconds: int
    options: str = ""
    peer_options: str = ""
    collective: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    jobs: list[Job]
    transport: str = "shm"
    ranks: int = 2
    oversubscribed: bool = False


def peers_for(table: Table) -> list[Peer]:
    tcp = table.transport == "tcp"
    btl = "tcp --mca btl_tcp_if_include lo" if tcp else "sm"
    ucx = {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "lo"} if tcp else {"UCX_TLS": "sm,self"}
    over_ucx = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self"
    mpich = ucx | ({"MPIR_CVAR_NOLOCAL": "1"} if tcp else {})
    if table.oversubscribed:
        mpich |= {"MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1", "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "16"}
    return [
        Peer("openmpi", "openmpi", f"--mca pml ob1 --mca btl self,{btl}", ucx),
        Peer("ucx", "openmpi", over_ucx, ucx),
        Peer("ucc", "openmpi", f"{over_ucx} --mca coll_ucc_enable 1 --mca coll_ucc_priority 100", ucx, True),
        Peer("mpich", "mpich", "", mpich),
    ]


# A peer always gets a second communicator for its pings, so it has no row to match `same_lane`.
TABLES = {
    "shm": Table(
        "Shared memory",
        [
            Job("lanes", 120, peer_options="--cases idle,high_lane"),
            Job("p2p", 20),
            Job("allreduce", 20, collective=True),
            Job("rma", 10, "--memory ordinary"),
        ],
    ),
    "tcp": Table(
        "TCP on loopback",
        [
            Job("lanes", 120, "--memory ordinary --sizes 1MiB", peer_options="--cases idle,high_lane"),
            Job("p2p", 20, "--memory ordinary --sizes 8,16MiB"),
            Job("allreduce", 20, "--memory ordinary --sizes 8,64MiB", collective=True),
        ],
        transport="tcp",
    ),
    "oversubscribed": Table(
        "8 ranks on 2 cores",
        [Job("allreduce", 40, "--sizes 8,1MiB", collective=True)],
        ranks=8,
        oversubscribed=True,
    ),
    "collectives": Table(
        "Collectives in shared memory",
        [
            Job("urgent_allreduce", 100, collective=True),
            Job("collectives", 10, collective=True),
            Job("teams", 20),
        ],
    ),
}

# By table, suite, case and size: how many times better than the best peer each figure should be. A pair is for
# ordinary memory and for colane::buffer.
TARGETS: dict[tuple[str, str, str, int], dict[str, float | tuple[float, float]]] = {
    ("shm", "lanes", "high_lane", 32 * KIB): {"p50_us": 2, "bulk_gb_per_s": 2},
    ("shm", "lanes", "high_lane", MIB): {"p50_us": 40, "p99_us": 10, "bulk_gb_per_s": 2},
    ("shm", "lanes", "high_lane", 16 * MIB): {"p50_us": 40, "p99_us": 10, "bulk_gb_per_s": 2},
    ("shm", "p2p", "one_way", 8): {"us": 1.2},
    ("shm", "p2p", "one_way", 64 * KIB): {"us": 1.15},
    ("shm", "p2p", "one_way", MIB): {"us": (2, 3)},
    ("shm", "p2p", "one_way", 64 * MIB): {"us": (1.3, 2)},
    ("shm", "p2p", "stream", 8): {"us": 3},
    ("shm", "p2p", "stream", 16 * MIB): {"us": 2},
    ("shm", "allreduce", "in_place", 8): {"us": 1.7},
    ("shm", "allreduce", "in_place", 4 * KIB): {"us": (1.5, 2)},
    ("shm", "allreduce", "in_place", 64 * KIB): {"us": (1.25, 2.5)},
    ("shm", "allreduce", "in_place", MIB): {"us": (1.4, 4)},
    ("shm", "allreduce", "in_place", 64 * MIB): {"us": (1.3, 2)},
    **{("shm", "rma", case, size): {"us": 1} for case in ("put", "get") for size in (8, 4 * KIB, MIB)},
    **{("shm", "rma", case, 0): {"us": 1} for case in ("fetch_add", "compare_swap", "add_rate")},
    **{("shm", "rma", case, 4 * KIB): {"us": 1} for case in ("put_rate", "get_rate")},
    **{("shm", "rma", case, 8): {"us": 2} for case in ("put_rate", "get_rate")},
    ("oversubscribed", "allreduce", "in_place", 8): {"us": 1.2},
    ("oversubscribed", "allreduce", "in_place", MIB): {"us": 2},
    ("tcp", "lanes", "high_lane", MIB): {"p50_us": 20, "bulk_gb_per_s": 1},
    ("tcp", "p2p", "one_way", 8): {"us": 1.2},
    ("tcp", "p2p", "stream", 8): {"us": 20},
    ("tcp", "p2p", "stream", 16 * MIB): {"us": 1.2},
    ("tcp", "allreduce", "in_place", 8): {"us": 1.2},
    ("tcp", "allreduce", "in_place", 64 * MIB): {"us": 2},
    ("collectives", "urgent_allreduce", "high_lane", 256 * MIB): {"p50_us": 20, "bulk_gb_per_s": 1},
}
