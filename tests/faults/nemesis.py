"""The faults. Each is a context: it has been done on entering, and is undone on leaving."""

import contextlib
import functools
import signal
import time

from fleet import CONTROL

# Long enough for a node to be given up, and for its workspaces to be used elsewhere.
LONG_S = 18


@contextlib.contextmanager
def kill(machine, program):
    machine.stop(program)
    yield
    machine.start(program)


@contextlib.contextmanager
def pause(machine, program):
    machine.send(signal.SIGSTOP, program)
    yield
    machine.send(signal.SIGCONT, program)


@contextlib.contextmanager
def power_cut(machine):
    programs = list(machine.programs)
    machine.power_off() if "nodelet" in programs else machine.stop()
    yield
    machine.start(*programs)


@contextlib.contextmanager
def partition(machine, others):
    machine.cut_off(*others)
    yield
    machine.reconnect()


@contextlib.contextmanager
def pause_store(fleet):
    fleet.store.send_signal(signal.SIGSTOP)
    yield
    fleet.store.send_signal(signal.SIGCONT)


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)


@contextlib.contextmanager
def ghost(workload, name):
    """A node goes on running a workspace that has been restarted elsewhere. It comes back with that stale disk just as
    the new node is cut off in its turn, so whatever the store then has is what the workspace next starts from."""
    def place():
        gets = workload.noted("get", workspace=name)
        latest = max(gets, key=lambda get: get["generation"], default={"generation": 1, "node": "n1"})
        return latest["generation"], workload.fleet.nodes[latest["node"]]

    wait_until(lambda: workload.noted("get", workspace=name), 30)
    generation, old = place()
    old.cut_off_from_schedulers()
    wait_until(lambda: any(save["generation"] > generation for save in workload.noted("save", workspace=name)), 90)
    generation, new = place()
    new.cut_off_from_schedulers()
    old.reconnect()
    wait_until(lambda: any(write["generation"] > generation for write in workload.noted("write", workspace=name)), 90)
    yield
    new.reconnect()


def every_fault(workload):
    """By name, each as a function from a random generator to its machine's name, its context and its seconds."""
    fleet = workload.fleet
    nodes = list(fleet.nodes.values())

    def holder(program, choices):
        if program in ("nodelet", "gateway"):
            return choices.choice(nodes)
        any_one = choices.choice(fleet.controls)
        if program in ("edge", "sentinel"):
            return any_one
        return (fleet.redis_master() if program == "redis" else fleet.leader(program)) or any_one

    def on_program(fault, program, choices):
        machine = holder(program, choices)
        return machine.name, fault(machine, program), choices.choice([1, 4, LONG_S if program == "nodelet" else 8])

    def on_machine(program, make, choices):
        machine = holder(program, choices)
        return machine.name, make(machine), LONG_S

    faults = {f"{fault.__name__} {program}": functools.partial(on_program, fault, program)
              for fault in (kill, pause) for program in (*CONTROL, "nodelet", "gateway")}
    for program in ("nodelet", "scheduler", "redis", "billing"):
        faults[f"power cut of the {program}"] = functools.partial(on_machine, program, power_cut)
        faults[f"isolate the {program}"] = functools.partial(on_machine, program, lambda one: partition(one, ()))
        faults[f"part the {program} from the control machines"] = functools.partial(
            on_machine, program, lambda one: partition(one, [other for other in fleet.controls if other is not one]))
    faults["pause the store"] = lambda choices: ("store", pause_store(fleet), choices.choice([2, 12]))
    faults["ghost"] = lambda choices: (name := choices.choice(list(workload.urls)), ghost(workload, name), 0)
    return faults
