"""The sampler's moves, for dp-mrf and hdp alike. docs/models.md states the posterior that they keep.

Sites sit at tables, and a table serves one class. In dp-mrf there is one group and each table is its own class.
Both likelihoods are exponential families, so the log-likelihood of any set of sites under a class is the dot
product of their summed statistics with the class's natural parameters.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from segtool.jit import helper, kernel

Array = np.ndarray
u64: Any = np.uint64

OWN_CLASS, ONE_TABLE, MANY_TABLES = 0, 1, 2  # how many tables of a group may serve one class
NEGLIGIBLE = -18.0  # log-odds below which an option is never drawn
SPLIT_LIMIT = 4096  # sites; a larger union is never proposed, in either direction


class Graph(NamedTuple):
    """Each site's edges are first[i]:first[i + 1]; every edge is listed from both ends."""

    first: Array
    neighbour: Array
    weight: Array
    statistics: Array  # (sites, S), tempered
    groups: Array  # each group's first site, then the number of sites


class Family(NamedTuple):
    """Normal-inverse-Wishart if `dimensions`, else one Dirichlet-multinomial for each span of words.

    `base` is the prior as pseudo-statistics. Gaussian statistics are 1, x and the lower triangle of x x'.
    """

    dimensions: int
    dof: float
    base: Array
    spans: Array


class Prior(NamedTuple):
    log_alpha: float
    log_gamma: float
    size_weight: float
    seating: int


class State(NamedTuple):
    table: Array  # of each site, within its group
    label: Array  # of each site: its table's class
    size: Array  # (groups, tables)
    serves: Array  # (groups, tables)
    totals: Array  # (classes, S) statistics
    natural: Array  # (classes, S) parameters
    peak: Array  # (classes,) the highest log-density under those; inf where unknown
    log_share: Array  # (classes,) top-level weights; -inf off the menu


@helper
def _uniform(stream: Array) -> float:
    """splitmix64, in (0, 1). A stream of its own lets each group draw the same numbers on any thread."""
    stream[0] += u64(0x9E3779B97F4A7C15)
    z = stream[0]
    z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
    return (np.int64((z ^ (z >> u64(31))) >> u64(12)) + 0.5) / 2.0**52


@helper
def _normal(stream: Array) -> float:
    return math.sqrt(-2 * math.log(_uniform(stream))) * math.cos(2 * math.pi * _uniform(stream))


@helper
def _log_gamma_draw(shape: float, stream: Array) -> float:
    """The log of a Gamma(shape) draw, by Marsaglia and Tsang's method; a tiny shape would underflow otherwise."""
    boost = 0.0
    if shape < 1:
        boost, shape = max(math.log(_uniform(stream)) / shape, -600.0), shape + 1
    d = shape - 1 / 3
    while True:
        x = _normal(stream)
        v = (1 + x / math.sqrt(9 * d)) ** 3
        if v > 0 and math.log(_uniform(stream)) < 0.5 * x * x + d - d * v + d * math.log(v):
            return math.log(d * v) + boost


@helper
def _at_most_exp_minus(x: float) -> float:
    """An upper bound on exp(-x) for x >= 0 that needs no exp."""
    return 1 / (1 + x * (1 + x * (0.5 + x * (1 / 6 + x * (1 / 24)))))


@helper
def _choose(scores: Array, count: int, u: float, first: int) -> int:
    """The index that the uniform `u` draws in proportion to exp(scores). The lowest `u` go to `first`."""
    top = scores[0]
    for i in range(1, count):
        top = max(top, scores[i])
    if scores[first] == top:  # most draws are all but decided, and a bound on the other options settles them
        rest = 0.0
        for i in range(count):
            rest += _at_most_exp_minus(top - scores[i])
        if u * rest < 1:
            return first
    total = 0.0
    for i in range(count):
        scores[i] = math.exp(scores[i] - top) if scores[i] - top > NEGLIGIBLE else 0.0
        total += scores[i]
    left, chosen = u * total - scores[first], first
    for i in range(count):
        if left > 0 and i != first and scores[i] > 0:
            left, chosen = left - scores[i], i
    return chosen


@helper
def _dot(a: Array, i: Any, b: Array, k: Any) -> float:
    total = 0.0
    for s in range(u64(a.shape[1])):
        total += a[u64(i), s] * b[u64(k), s]
    return total


@helper
def _add(target: Array, k: Any, source: Array, i: Any, sign: float) -> None:
    for s in range(u64(source.shape[1])):
        target[u64(k), s] += sign * source[u64(i), s]


@helper
def _clear(rows: Array, k: Any) -> None:
    for s in range(rows.shape[1]):
        rows[k, s] = 0


@helper
def _wishart_scale(family: Family, statistics: Array, lower: Array) -> float:
    """The Cholesky factor of the posterior scale matrix, into `lower`. Returns the log of its determinant."""
    base, d = family.base, family.dimensions
    strength, at, log_determinant = base[0] + statistics[0], d + 1, 0.0
    for i in range(d):
        for j in range(i + 1):
            value = (
                base[at]
                + statistics[at]
                - (base[1 + i] + statistics[1 + i]) * (base[1 + j] + statistics[1 + j]) / strength
            )
            for k in range(j):
                value -= lower[i, k] * lower[j, k]
            lower[i, j] = math.sqrt(max(value, 1e-14 * (base[at] + statistics[at]))) if i == j else value / lower[j, j]
            at += 1
        log_determinant += 2 * math.log(lower[i, i])
    return log_determinant


@helper
def _log_normaliser(family: Family, statistics: Array) -> float:
    """Less its value for no data, this is the log marginal likelihood."""
    d, total = family.dimensions, 0.0
    if d:
        n = statistics[0]
        for i in range(d):
            total += math.lgamma((family.dof + n - i) / 2)
        total -= (family.dof + n) / 2 * _wishart_scale(family, statistics, np.empty((d, d)))
        return total - d / 2 * (math.log(family.base[0] + n) + n * math.log(math.pi))
    for span in range(len(family.spans) - 1):
        mass = 0.0
        for word in range(family.spans[span], family.spans[span + 1]):
            count = family.base[word] + max(statistics[word], 0.0)
            total, mass = total + _lgamma(count), mass + count
        total -= _lgamma(mass)
    return total


@helper
def _lgamma(x: float) -> float:
    """Stirling's series, good to 1e-7 and several times as fast as the library's."""
    y = x + 4
    series = (1 / 12 - (1 / 360 - 1 / (1260 * y * y)) / (y * y)) / y
    return (y - 0.5) * math.log(y) - y + 0.9189385332046727 + series - math.log(x * (x + 1) * (x + 2) * (x + 3))


@helper
def _log_union(family: Family, a: Array, b: Array, scratch: Array) -> float:
    for s in range(len(a)):
        scratch[s] = a[s] + b[s]
    return _log_normaliser(family, scratch)


@helper
def _set_gaussian(family: Family, statistics: Array, natural: Array, stream: Array, random: bool) -> float:
    d = family.dimensions
    lower, bartlett, root, shift = np.zeros((d, d)), np.zeros((d, d)), np.zeros((d, d)), np.zeros(d)
    _wishart_scale(family, statistics, lower)
    strength, dof = family.base[0] + statistics[0], family.dof + statistics[0]
    constant = -d / 2 * math.log(2 * math.pi)
    for i in range(d):
        log_square = math.log(2) + _log_gamma_draw((dof - i) / 2, stream) if random else math.log(dof)
        bartlett[i, i] = math.exp(log_square / 2)
        constant += log_square / 2 - math.log(lower[i, i])
        for j in range(i if random else 0):
            bartlett[i, j] = _normal(stream)
    # The precision is root root', and shift is root' times the mean.
    for j in range(d):
        for i in range(d - 1, -1, -1):
            value = bartlett[i, j]
            for k in range(i + 1, d):
                value -= lower[k, i] * root[k, j]
            root[i, j] = value / lower[i, i]
            shift[j] += root[i, j] * (family.base[1 + i] + statistics[1 + i]) / strength
        shift[j] += _normal(stream) / math.sqrt(strength) if random else 0.0
    natural[0], at = constant, d + 1
    for i in range(d):
        natural[0] -= 0.5 * shift[i] ** 2
        natural[1 + i] = 0
        for j in range(d):
            natural[1 + i] += root[i, j] * shift[j]
        for j in range(i + 1):
            natural[at] = _dot(root, i, root, j) * (-0.5 if i == j else -1.0)
            at += 1
    return constant


@helper
def _set_parameters(family: Family, statistics: Array, natural: Array, stream: Array, random: bool) -> float:
    """Set a class's natural parameters to a posterior draw, or else a typical value. Returns its peak."""
    if family.dimensions:
        return _set_gaussian(family, statistics, natural, stream, random)
    for span in range(len(family.spans) - 1):
        words, total = range(family.spans[span], family.spans[span + 1]), 0.0
        for word in words:
            count = family.base[word] + max(statistics[word], 0.0)
            natural[word] = _log_gamma_draw(count, stream) if random else math.log(count)
            total += math.exp(natural[word])
        for word in words:
            natural[word] -= math.log(total)
    return np.inf


@helper
def _root(parent: Array, i: Any) -> Any:
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


@helper
def _bond(
    graph: Graph, table: Array, delta: float, lo: int, hi: int, block: Array, after: Array, stream: Array
) -> None:
    """Bond equal neighbours. block[i] becomes the first site of i's block, and after[i] the next one or 0."""
    first, neighbour, weight = graph.first, graph.neighbour, graph.weight
    last_weight, chance = -1.0, 0.0
    for i in range(u64(lo), u64(hi)):
        block[i], after[i] = i, 0
        own = np.uint32(i)
        for edge in range(first[i], first[i + u64(1)] if delta > 0 else first[i]):
            j = neighbour[edge]
            if j < i and table[j] == table[i]:
                if weight[edge] != last_weight:
                    last_weight, chance = weight[edge], -math.expm1(-delta * weight[edge])
                other = _root(block, j)
                if other != own and _uniform(stream) < chance:
                    block[max(own, other)] = own = min(own, other)
    for i in range(u64(lo), u64(hi if delta > 0 else lo)):
        head = block[i] = block[block[i]]
        if head != i:
            after[i], after[head] = after[head], i


@helper
def _rising(size: Any, more: Any) -> float:
    return math.log(size) if more == 1 else math.lgamma(size + more) - math.lgamma(size)


@helper
def _rivals(graph: Graph, prior: Prior, state: State, group: int, seats: Array, occupied: int) -> float:
    """An upper bound on the log of the summed weights of a site's options, where none of them has a neighbour."""
    lo, hi, serves = graph.groups[group], graph.groups[group + 1], state.serves[group]
    temper, total = graph.statistics[lo, 0], 0.0
    for place in range(occupied):
        total += (hi - lo) ** prior.size_weight * math.exp(temper * state.peak[serves[seats[place]]])
    if prior.seating == OWN_CLASS and occupied < len(seats):
        total += math.exp(prior.log_alpha + temper * state.peak[seats[occupied]])
    for k in range(0 if prior.seating == OWN_CLASS else len(state.peak)):
        total += math.exp(prior.log_alpha + state.log_share[k] + temper * state.peak[k])
    return math.log(total + 1e-300) + prior.size_weight * math.log(
        2
    )  # a table is at least half itself without one site


@helper
def _sweep_group(
    graph: Graph,
    family: Family,
    prior: Prior,
    state: State,
    group: int,
    delta: float,
    block: Array,
    after: Array,
    stream: Array,
) -> None:
    first, neighbour, weight, statistics = graph.first, graph.neighbour, graph.weight, graph.statistics
    table, label, natural, log_share = state.table, state.label, state.natural, state.log_share
    size, serves, rho, own_class = state.size[group], state.serves[group], prior.size_weight, prior.seating == OWN_CLASS
    lo, hi, slots, classes = graph.groups[group], graph.groups[group + 1], len(size), len(natural)
    _bond(graph, table, delta, lo, hi, block, after, stream)

    # `seats` lists the occupied tables first. In dp-mrf the next one holds the prior draw that a new class takes.
    seats, menu, serving = np.empty(slots, np.uint32), np.empty(classes, np.uint32), np.zeros(classes, np.int32)
    log_size, occupied, free, dishes = np.zeros(slots), 0, slots, 0
    for t in range(slots):
        if size[t]:
            seats[occupied], log_size[t], occupied = t, math.log(size[t]), occupied + 1
            serving[serves[t]] += 1
        else:
            free -= 1
            seats[free] = t
    for k in range(0 if own_class else classes):
        if log_share[k] > -np.inf:
            menu[dishes], dishes = k, dishes + 1
    nothing, summed = np.zeros(statistics.shape[1]), np.zeros((1, statistics.shape[1]))
    if own_class and occupied < slots:
        state.peak[seats[occupied]] = _set_parameters(family, nothing, natural[seats[occupied]], stream, True)
    table_pull, class_pull, scores = np.zeros(slots), np.zeros(classes), np.empty(slots + classes)

    bounded = delta == 0 and prior.seating != MANY_TABLES and family.dimensions > 0 and hi > lo
    rivals = _rivals(graph, prior, state, group, seats, occupied) if bounded else np.inf

    for head in range(u64(lo), u64(hi)):
        if block[head] != head:
            continue
        count, site, old, home, u = 0, head, table[head], 0, _uniform(stream)
        if rivals < np.inf and size[old] > 1:
            # Deep inside its class a site nearly always stays, which its own score and the bound can show.
            lead = _dot(statistics, head, natural, serves[old]) + rho * log_size[old] - rivals
            for edge in range(first[head], first[head + u64(1)]):
                lead += weight[edge] if table[neighbour[edge]] == old else -1e6
            if lead > 0 and u * (1 + _at_most_exp_minus(lead)) < 1:
                continue
        _clear(summed, 0)
        while True:
            count += 1
            _add(summed, 0, statistics, site, 1.0)
            for edge in range(first[site], first[site + u64(1)]):
                j = neighbour[edge]
                if block[j] != head:
                    table_pull[table[j]] += weight[edge]
            site = u64(after[site])
            if site == 0:
                break
        left = size[old] - count
        log_before = log_size[old]
        # For a large table, a first-order step is exact to 1e-7 and spares a logarithm for each site.
        log_size[old] = log_before - 1 / (left + 0.5) if count == 1 and left > 100 else math.log(max(left, 1))
        size[old] = left
        if left == 0:
            occupied -= 1
            serving[serves[old]] -= 1
            for place in range(occupied):
                if seats[place] == old:
                    seats[place], seats[occupied] = seats[occupied], old
        for place in range(dishes):
            class_pull[menu[place]] = _dot(summed, 0, natural, menu[place])
        for place in range(occupied):
            t = seats[place]
            class_pull[serves[t]] = table_pull[t] + (
                _dot(summed, 0, natural, t) if own_class else class_pull[serves[t]]
            )
        for place in range(occupied):
            t = seats[place]
            home = place if t == old else home
            reward = log_size[t] if count == 1 else _rising(size[t], count)
            scores[place], table_pull[t] = rho * reward + class_pull[serves[t]] - delta * table_pull[t], 0
        options, opening = occupied, prior.log_alpha + (rho * math.lgamma(count) if count > 2 else 0.0)
        if occupied < slots:
            if own_class:
                scores[options], options = opening + _dot(summed, 0, natural, seats[occupied]), options + 1
            for place in range(dishes):
                k = menu[place]
                barred = prior.seating == ONE_TABLE and serving[k] > 0
                scores[options], options = -1e30 if barred else opening + log_share[k] + class_pull[k], options + 1
        choice = _choose(scores, options, u, home)
        new = seats[min(choice, occupied)]
        if choice >= occupied:
            serves[new] = new if own_class else menu[choice - occupied]
            serving[serves[new]] += 1
            occupied += 1
            if own_class and occupied < slots:
                state.peak[seats[occupied]] = _set_parameters(family, nothing, natural[seats[occupied]], stream, True)
        if bounded and (size[new] == 0 or left == 0):
            rivals = _rivals(graph, prior, state, group, seats, occupied)
        size[new] += count
        log_size[new] = log_before if new == old else math.log(size[new])
        site = head
        while new != old or label[site] != serves[new]:
            table[site], label[site] = new, serves[new]
            site = u64(after[site])
            if site == 0:
                break


@kernel
def sweep(
    graph: Graph,
    family: Family,
    prior: Prior,
    state: State,
    groups: Array,
    delta: float,
    scratch: Array,
    streams: Array,
) -> None:
    """One generalised Swendsen-Wang sweep of each of `groups`. Given the classes' parameters they are independent."""
    for group in groups:
        stream = streams[group : group + 1].copy()  # neighbours in memory would share a cache line across threads
        _sweep_group(graph, family, prior, state, group, delta, scratch[0], scratch[1], stream)
        streams[group] = stream[0]


@kernel
def recount(graph: Graph, state: State) -> float:
    """Total each class's statistics. Returns the Potts energy."""
    first, neighbour, weight, label, totals = graph.first, graph.neighbour, graph.weight, state.label, state.totals
    for k in range(len(totals)):
        _clear(totals, k)
    agreement = 0.0
    for i in range(u64(len(label))):
        _add(totals, label[i], graph.statistics, i, 1.0)
        around = np.float32(0)
        for edge in range(first[i], first[i + u64(1)]):
            around += weight[edge] * np.float32(label[neighbour[edge]] == label[i])
        agreement += float(around)
    return agreement / 2


@helper
def _tables_by_class(state: State) -> Array:
    tables = np.zeros(len(state.totals), np.int64)
    for group in range(len(state.size)):
        for t in range(state.size.shape[1]):
            tables[state.serves[group, t]] += state.size[group, t] > 0
    return tables


@kernel
def score(family: Family, prior: Prior, state: State) -> tuple[float, int]:
    """The log posterior less its Potts term and a constant, and the number of classes."""
    total, classes, tables = 0.0, 0, _tables_by_class(state)
    empty = _log_normaliser(family, np.zeros(len(family.base)))
    for size in state.size.ravel():
        if size:
            total += prior.log_alpha + prior.size_weight * math.lgamma(size)
    for k in range(len(tables)):
        if tables[k]:
            total, classes = total + _log_normaliser(family, state.totals[k]) - empty, classes + 1
            if prior.seating != OWN_CLASS:
                total += prior.log_gamma + math.lgamma(tables[k])
    if prior.seating != OWN_CLASS:
        total -= math.lgamma(tables.sum() + math.exp(prior.log_gamma))
    return total, classes


@kernel
def draw_classes(family: Family, prior: Prior, state: State, stream: Array) -> None:
    """Draw each class's parameters and, in hdp, the top-level measure: its unused part by stick-breaking."""
    tables, log_share = _tables_by_class(state), state.log_share
    gamma = max(math.exp(prior.log_gamma), 1e-300)
    unused, total = math.exp(_log_gamma_draw(gamma, stream)) if prior.seating != OWN_CLASS else 0.0, 0.0
    for k in range(len(tables)):
        log_share[k] = _log_gamma_draw(tables[k], stream) if tables[k] else -np.inf
        total += math.exp(log_share[k])
    total += unused
    for k in range(len(tables)):
        if not tables[k] and unused > 1e-5 * total:
            piece = unused * -math.expm1(math.log(_uniform(stream)) / gamma)
            log_share[k], unused = math.log(piece), unused - piece
        if log_share[k] > -np.inf:
            log_share[k] -= math.log(total)
            state.peak[k] = _set_parameters(family, state.totals[k], state.natural[k], stream, True)


@helper
def _class_scores(
    family: Family, totals: Array, own: Array, tables: Array, part: Array, log_gamma: float, scores: Array
) -> None:
    """Log-odds of a table's joining each class. The first unused class stands for a new one."""
    scratch, opened = np.empty(len(part)), False
    for k in range(len(tables)):
        if tables[k] or not opened:
            scores[k] = (
                _log_union(family, totals[k], part, scratch)
                - own[k]
                + (math.log(tables[k]) if tables[k] else log_gamma)
            )
            opened |= tables[k] == 0
        else:
            scores[k] = -1e30


@kernel
def redraw_tables(graph: Graph, family: Family, prior: Prior, state: State, stream: Array) -> float:
    """hdp: each whole table redraws its class, with parameters integrated out. Returns the change in Potts energy."""
    totals, tables, slots = state.totals, _tables_by_class(state), state.size.shape[1]
    own, scores, pull, change = np.empty(len(totals)), np.empty(len(totals)), np.empty(len(totals)), 0.0
    for k in range(len(totals)):
        own[k] = _log_normaliser(family, totals[k])
    place = np.zeros(slots, np.int64)
    for group in range(len(state.size)):
        size, serves, sites = (
            state.size[group],
            state.serves[group],
            range(graph.groups[group], graph.groups[group + 1]),
        )
        seats = np.nonzero(size)[0]
        for p in range(len(seats)):
            place[seats[p]] = p
        parts, touching = np.zeros((len(seats), totals.shape[1])), np.zeros((len(seats), len(seats)))
        for i in sites:
            _add(parts, place[state.table[i]], graph.statistics, i, 1.0)
            for edge in range(graph.first[i], graph.first[i + 1]):
                if state.table[graph.neighbour[edge]] != state.table[i]:
                    touching[place[state.table[i]], place[state.table[graph.neighbour[edge]]]] += graph.weight[edge]
        for p in range(len(seats)):
            old = serves[seats[p]]
            tables[old] -= 1
            _add(totals, old, parts, p, -1.0)
            if not tables[old]:
                _clear(totals, old)
            own[old] = _log_normaliser(family, totals[old])
            _class_scores(family, totals, own, tables, parts[p], prior.log_gamma, scores)
            pull[:] = 0
            for q in range(len(seats)):
                pull[serves[seats[q]]] += touching[p, q]
                barred = prior.seating == ONE_TABLE and q != p
                scores[serves[seats[q]]] += -1e30 if barred else touching[p, q]
            new = serves[seats[p]] = _choose(scores, len(scores), _uniform(stream), old)
            tables[new] += 1
            _add(totals, new, parts, p, 1.0)
            own[new], change = _log_normaliser(family, totals[new]), change + pull[new] - pull[old]
        for i in sites:
            state.label[i] = serves[state.table[i]]
    return change


@helper
def _outward_order(graph: Graph, label: Array, i: int, j: int, side: Array, order: Array) -> None:
    """The sites of i's and j's classes, breadth first from the two. Marks each with side 2: not yet placed."""
    order[0], order[1], side[i], side[j] = i, j, 2, 2
    listed, scan = 2, 0
    for at in range(len(order)):
        while at == listed:
            if side[scan] < 0 and (label[scan] == label[i] or label[scan] == label[j]):
                order[listed], side[scan], listed = scan, 2, listed + 1
            scan += 1
        for edge in range(graph.first[order[at]], graph.first[order[at] + 1]):
            near = graph.neighbour[edge]
            if side[near] < 0 and (label[near] == label[i] or label[near] == label[j]):
                order[listed], side[near], listed = near, 2, listed + 1


@helper
def _split_or_merge(
    graph: Graph, family: Family, prior: Prior, state: State, i: int, j: int, side: Array, stream: Array
) -> float:
    """Split the class of sites i and j between them, or merge their classes, by sequential allocation."""
    label, size = state.label, state.size[0]
    a, b = int(label[i]), int(label[j])
    split, members = a == b, size[a] + (size[b] if a != b else 0)
    b = int(size.argmin()) if split else b
    if members > SPLIT_LIMIT or (split and size[b]):
        return 0.0
    order, width = np.empty(members, np.int64), graph.statistics.shape[1]
    _outward_order(graph, label, i, j, side, order)
    halves, natural, counts, pull = np.zeros((2, width)), np.zeros((2, width)), np.zeros(2, np.int64), np.zeros(3)
    log_proposal, cut = 0.0, 0.0
    for at in range(members):
        site, chosen = order[at], at
        pull[:] = 0
        for edge in range(graph.first[site], graph.first[site + 1]):
            if side[graph.neighbour[edge]] >= 0:
                pull[side[graph.neighbour[edge]]] += graph.weight[edge]
        if at > 1:
            odds = (
                _dot(graph.statistics, site, natural, 1) - _dot(graph.statistics, site, natural, 0) + pull[1] - pull[0]
            )
            second = 1 / (1 + math.exp(min(max(-odds - prior.size_weight * math.log(counts[1] / counts[0]), -30), 30)))
            chosen = int(_uniform(stream) < second if split else label[site] == b)
            log_proposal += math.log(second if chosen else 1 - second)
        side[site], cut = chosen, cut + pull[1 - chosen]
        counts[chosen] += 1
        _add(halves, chosen, graph.statistics, site, 1.0)
        if counts[chosen] & (counts[chosen] - 1) == 0:
            _set_parameters(family, halves[chosen], natural[chosen], stream, False)
    apart = (
        _log_normaliser(family, halves[0])
        + _log_normaliser(family, halves[1])
        - _log_normaliser(family, np.zeros(width))
    )
    gain = apart - _log_union(family, halves[0], halves[1], natural[0]) + prior.log_alpha - cut - log_proposal
    gain += prior.size_weight * (math.lgamma(counts[0]) + math.lgamma(counts[1]) - math.lgamma(members))
    accepted, sign = math.log(_uniform(stream)) < (gain if split else -gain), 1 if split else -1
    for site in order:
        if accepted and side[site] == 1:
            label[site] = state.table[site] = b if split else a
        side[site] = -1
    if not accepted:
        return 0.0
    size[a], size[b], state.serves[0, b] = size[a] - sign * counts[1], size[b] + sign * counts[1], b
    _add(state.totals, a, halves, 1, -1.0 * sign)
    _add(state.totals, b, halves, 1, 1.0 * sign)
    return -sign * cut


@kernel
def split_and_merge(graph: Graph, family: Family, prior: Prior, state: State, attempts: int, stream: Array) -> float:
    """dp-mrf: Metropolis moves on whole classes, with parameters integrated out. Returns the change in Potts energy."""
    sites, change = len(state.label), 0.0
    side = np.full(sites, -1, np.int8)
    for attempt in range(attempts):
        i = j = int(_uniform(stream) * sites)
        for _ in range(3 if attempt % 2 else 0):  # every other pair is close together
            start, stop = graph.first[j], graph.first[j + 1]
            j = graph.neighbour[start + int(_uniform(stream) * (stop - start))] if stop > start else j
        j = j if attempt % 2 else int(_uniform(stream) * sites)
        if i != j:
            change += _split_or_merge(graph, family, prior, state, i, j, side, stream)
    return change


@kernel
def merge_greedily(
    family: Family,
    totals: Array,
    sizes: Array,
    touching: Array,
    log_alpha: float,
    size_weight: float,
    distant: int,
    most: int,
) -> Array:
    """Merge units while the posterior rises, or while there are more than `most`. Returns each unit's survivor.

    Units that do not touch are considered once `distant` or fewer are left. The arrays are updated in place.
    """
    count, scratch = len(totals), np.zeros(totals.shape[1])
    price = log_alpha - _log_normaliser(family, scratch)
    owner, own, alive = np.arange(count), np.empty(count), np.ones(count, np.bool_)
    gains, partner, stale = np.full((count, count), -np.inf), np.zeros(count, np.int64), np.ones(count, np.bool_)
    left, everywhere = count, count <= distant
    for a in range(count):
        own[a] = _log_normaliser(family, totals[a]) + size_weight * _lgamma(sizes[a])
    while left > 1:
        for a in range(count):
            for b in range(count if stale[a] and alive[a] else 0):
                if alive[b] and (b > a or not stale[b]) and (everywhere or touching[a, b] > 0):
                    joint = _log_union(family, totals[a], totals[b], scratch) + size_weight * _lgamma(
                        sizes[a] + sizes[b]
                    )
                    gains[a, b] = gains[b, a] = joint - own[a] - own[b] + touching[a, b] - price
                    partner[b] = -1
                    partner[a] = -1
        kept, best = 0, -np.inf
        for a in range(count):
            if alive[a]:
                stale[a] = False
                if partner[a] < 0 or not alive[partner[a]]:
                    partner[a] = gains[a].argmax()
                if gains[a, partner[a]] > best:
                    kept, best = a, gains[a, partner[a]]
        if not everywhere and (best == -np.inf or (best <= 0 and left <= most)):
            everywhere = True
            stale[:] = True
            continue
        if best <= 0 and left <= most:
            break
        lost = partner[kept]
        _add(totals, kept, totals, lost, 1.0)
        sizes[kept], alive[lost], stale[kept], left = sizes[kept] + sizes[lost], False, True, left - 1
        own[kept] = _log_normaliser(family, totals[kept]) + size_weight * _lgamma(sizes[kept])
        for b in range(count):
            touching[kept, b] = touching[b, kept] = touching[kept, b] + touching[lost, b]
            gains[b, lost] = -np.inf
            owner[b] = kept if owner[b] == lost else owner[b]
    return owner


@kernel
def join_classes(family: Family, totals: Array, tables: Array, parts: Array, log_gamma: float) -> Array:
    """Give each of `parts` in turn its likeliest class, or a new one. Updates `totals` and `tables`."""
    own, scores, chosen = np.empty(len(totals)), np.empty(len(totals)), np.empty(len(parts), np.int64)
    for k in range(len(totals)):
        own[k] = _log_normaliser(family, totals[k])
    for p in range(len(parts)):
        _class_scores(family, totals, own, tables, parts[p], log_gamma, scores)
        k = chosen[p] = int(scores.argmax())
        _add(totals, k, parts, p, 1.0)
        own[k], tables[k] = _log_normaliser(family, totals[k]), tables[k] + 1
    return chosen
