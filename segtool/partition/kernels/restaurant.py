"""One group's tables during a sweep: the bookkeeping of the Chinese restaurant."""

import math
from typing import NamedTuple

import numpy as np

from segtool.partition.kernels.likelihoods import set_parameters
from segtool.partition.kernels.state import OWN_CLASS, Array, Family, Prior, State, inner
from segtool.runtime.jit import helper


class Restaurant(NamedTuple):
    group: int
    opened: int  # the tables occupied at the start
    size: Array  # n_t
    log_size: Array
    serves: Array  # each table's class
    seats: Array  # the tables, occupied ones first
    menu: Array  # hdp: the classes that a new table may serve
    serving: Array  # the number of tables that serve each class
    nothing: Array  # the statistics of no sites
    summed: Array  # (1, S) statistics of the block being moved; the rest describe it too
    table_pull: Array
    class_score: Array
    scores: Array


@helper
def open_restaurant(prior: Prior, state: State, group: int) -> Restaurant:
    size, serves, (classes, width) = state.size[group], state.serves[group], state.natural.shape
    slots, occupied, dishes = len(size), 0, 0
    seats, menu, serving = np.empty(slots, np.uint32), np.empty(classes, np.uint32), np.zeros(classes, np.int32)
    log_size, free = np.zeros(slots), slots
    for t in range(slots):
        if size[t]:
            seats[occupied], log_size[t], occupied = t, math.log(size[t]), occupied + 1
            serving[serves[t]] += 1
        else:
            free -= 1
            seats[free] = t
    for k in range(0 if prior.seating == OWN_CLASS else classes):
        if state.log_share[k] > -np.inf:
            menu[dishes], dishes = k, dishes + 1
    work = np.zeros((1, width)), np.zeros(slots), np.zeros(classes), np.zeros(slots + classes)
    return Restaurant(group, occupied, size, log_size, serves, seats, menu[:dishes], serving, np.zeros(width), *work)


@inner
def offer_new_class(family: Family, prior: Prior, state: State, room: Restaurant, occupied: int, stream: Array) -> None:
    """dp-mrf: the first free table holds the prior draw that a new class would take (Neal's algorithm 8)."""
    if prior.seating == OWN_CLASS and occupied < len(room.seats):
        t = room.seats[occupied]
        state.peak[t] = set_parameters(family, room.nothing, state.natural[t], stream, True)


@inner
def _resize(room: Restaurant, t: int, change: int) -> None:
    size = room.size[t] + change
    if abs(change) == 1 and size > 100:  # a first-order step is exact to 1e-7, and spares a logarithm for each site
        room.log_size[t] += change / (size - change / 2)
    else:
        room.log_size[t] = math.log(max(size, 1))
    room.size[t] = size


@inner
def leave(room: Restaurant, occupied: int, t: int, count: int) -> int:
    """Take a block of `count` sites from table t. Returns the number of tables still occupied."""
    _resize(room, t, -count)
    if room.size[t]:
        return occupied
    occupied -= 1
    room.serving[room.serves[t]] -= 1
    for place in range(occupied):
        if room.seats[place] == t:
            room.seats[place], room.seats[occupied] = room.seats[occupied], t
    return occupied


@inner
def seat(prior: Prior, room: Restaurant, occupied: int, choice: int, count: int) -> int:
    """Seat a block at the chosen option: an occupied table, or else a new one. Returns the table."""
    t = room.seats[min(choice, occupied)]
    if choice >= occupied:
        room.serves[t] = t if prior.seating == OWN_CLASS else room.menu[choice - occupied]
        room.serving[room.serves[t]] += 1
    _resize(room, t, count)
    return t
