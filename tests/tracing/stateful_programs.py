"""Draws programs that keep a setting in Python: how it is held, read and changed, and where.

In the templates, `@` is the setting, `$` a value for it, and `box` what holds it.
"""

import textwrap
from typing import NamedTuple

from hypothesis import strategies as st

PRELUDE = """
import argparse, collections, contextlib, contextvars, copy, dataclasses, functools, itertools
import operator, sys, threading, types, weakref
import numpy as np
import eagerflow as tf

LOG, CALLS = [], 0
class Plain:
    def __init__(self, rate): self.rate, self.other = rate, 0
class Slotted:
    __slots__ = ("rate", "other")
    def __init__(self, rate): self.rate, self.other = rate, 0
@dataclasses.dataclass
class Record:
    rate: object
    other: int = 0
class Layer(tf.Module):
    def __init__(self, rate): self.rate, self.other = rate, 0
class Propertied:
    def __init__(self, rate): self._rate, self.other = rate, 0
    @property
    def rate(self): return self._rate
    @rate.setter
    def rate(self, value): self._rate = value
class Forwarding:
    def __init__(self, rate): self.__dict__["values"] = {"rate": rate, "other": 0}
    def __getattr__(self, name):
        if name not in self.__dict__.get("values", ()): raise AttributeError(name)
        return self.values[name]
    def __setattr__(self, name, value): self.values[name] = value
class Dotted(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__
class Doubling(dict):
    def __init__(self, rate): super().__init__(rate=rate, other=0); self.__dict__ = self
class Described:
    class Field:
        def __get__(self, owner, kind=None): return self if owner is None else owner.kept
        def __set__(self, owner, value): owner.kept = value
    rate = Field()
    def __init__(self, rate): self.rate, self.other = rate, 0
class Table:
    def __init__(self, rate): self.rows = {"rate": rate, "other": 0}
    def __getitem__(self, key): return self.rows[key]
    def __setitem__(self, key, value): self.rows[key] = value
def filled(owner, rate):
    owner.rate, owner.other = rate, 0
    return owner
def pick(rate, **rest): return rate
def through(value): return value
def generate(fetch): yield fetch()
def decorated(function): return functools.wraps(function)(lambda: function())
class Reader:
    def __init__(self, fetch): self.fetch = fetch
    def __neg__(self): return self.fetch()
    def __enter__(self): return self.fetch()
    def __exit__(self, *error): pass
"""
_FIELDS = ["box.rate", "getattr(box, 'ra' + 'te')", "operator.attrgetter('rate')(box)"]
_VARS = [*_FIELDS, "vars(box)['rate']", "pick(**box.__dict__)", "copy.copy(box).rate"]
_KEYS = ["box['rate']", "operator.itemgetter('rate')(box)", "box.__getitem__('rate')"]
_MAPPED = [*_KEYS, "box.get('rate')", "pick(**box)", "dict(box)['rate']", "{**box}['rate']"]
_MAPPED += ["[v for k, v in box.items() if k == 'rate'][0]"]
_ROWS = ["box[0]", "box[-2]", "next(iter(box))", "pick(*list(box)[:1])", "[*box][0]"]
_ROWS += ["next(zip(box, box))[1]", "list(reversed(box))[1]"]
# How to make the box; the target that sets the setting; and ways to read it.
HOLDERS = [
    *[(f"{kind}($)", "box.rate", _VARS) for kind in ("Plain", "Layer", "Doubling")],
    *[
        (f"{k}($)", "box.rate", _FIELDS)
        for k in ("Slotted", "Propertied", "Forwarding", "Described")
    ],
    ("Record($)", "box.rate", [*_VARS, "dataclasses.replace(box).rate"]),
    ("Dotted(rate=$, other=0)", "box.rate", _FIELDS + _MAPPED),
    ("types.SimpleNamespace(rate=$, other=0)", "box.rate", _VARS),
    ("argparse.Namespace(rate=$, other=0)", "box.rate", _VARS),
    ("filled(threading.local(), $)", "box.rate", _FIELDS),
    ("filled(types.ModuleType('settings'), $)", "box.rate", _VARS[:-1]),
    ("filled(lambda: None, $)", "box.rate", _VARS[:-1]),
    ("type('Kind', (), {'rate': $, 'other': 0})", "box.rate", [*_FIELDS, "box().rate"]),
    ("type('Child', (type('Base', (), {'rate': $}),), {})()", "type(box).__base__.rate", _FIELDS),
    *[
        (f"{kind}(rate=$, other=0)", "box['rate']", _MAPPED)
        for kind in ("dict", "collections.OrderedDict", "collections.UserDict")
    ],
    ("collections.defaultdict(int, rate=$)", "box['rate']", _MAPPED),
    ("collections.ChainMap({}, {'rate': $})", "box['rate']", _MAPPED),
    ("{**dict.fromkeys(map(str, range(50)), 0), 'rate': $}", "box['rate']", _MAPPED),
    ("Table($)", "box['rate']", _KEYS),
    ("[$, 0]", "box[0]", [*_ROWS, "box[:1][0]", "(box + [])[0]", "(box * 2)[2]"]),
    ("collections.deque([$, 0])", "box[0]", _ROWS),
    ("{'a': [(Plain($),)]}", "box['a'][0][0].rate", ["box['a'][0][0].rate"]),
    ("[Slotted($) for _ in range(40)]", "box[7].rate", ["[x.rate for x in box][7]"]),
    ("$", "box", ["box"]),
]
_MAKER = """def make():
    box = BOX
>STEP
>CHANGES
    return step, changes
step, changes = make()"""
# Where the box is: the module's text around `step`, and how the box is reached.
HOMES = {
    "global": ("box = BOX\nSTEP\nCHANGES", "box", "global box"),
    "closure": (_MAKER, "box", "nonlocal box"),
    "attribute": ("home = Plain(BOX)\nSTEP\nCHANGES", "home.rate", ""),
    "cached": ("home = functools.cache(lambda: [BOX])\nhome()\nSTEP\nCHANGES", "home()[0]", ""),
    "variable": ("home = contextvars.ContextVar('', default=[BOX])\nSTEP\nCHANGES",
                 "home.get()[0]", ""),
    "default": ("home = [BOX]\ndef kept(home=home): return home\nSTEP\nCHANGES", "kept()[0]", ""),
    "weak": ("owner = Plain(BOX); home = weakref.ref(owner)\nSTEP\nCHANGES", "home().rate", ""),
    "globals": ("box = BOX\nSTEP\nCHANGES", "globals()['box']", ""),
}  # fmt: skip
# How to make a setting from a number, and how to make a number of it.
KINDS = [
    *[("float($)", "@")] * 3,
    ("tf.constant(float($))", "@"),
    ("np.full([], $, np.float32)", "@"),
    ("np.float32([$, 1])", "@[0]"),
    ("(float($), 0)", "@[0]"),
    ("tf.Variable(float($))", "@"),
]
DETOURS = [
    *["@"] * 4,
    "through(@)",
    "(lambda: @)()",
    "[@ for _ in 'a'][0]",
    "next(generate(lambda: @))",
    "list(map(lambda _: @, [0]))[0]",
    "(None or [@])[0]",
    "decorated(fetch)()",
    "-Reader(fetch)",
    "functools.partial(fetch)()",
    "tf.nest.map_structure(unfollowed, 0)",
    "traced_fetch()",
    "eval('fetch()', {'fetch': fetch})",
]
MOVES = [
    *[""] * 6,
    "@ = NUMBER + 1.0",
    "@ += 1.0",
    "@ = NUMBER * 0.5 + x",
    "@ = 3.0 - NUMBER",
    "@ = NUMBER",
    "old = READ; @ = 9.0; @ = old",
    "advance()",
    "list(map(advance, [0]))",
]
NOISES = [
    "",
    "",
    "LOG.append(x)",
    "print('tracing', CALLS)",
    "CALLS += 1",
    "LOG.append(f'{CALLS}')",
]
CONTROLS = [
    *["BODY"] * 4,
    "if x > 0:\n>BODY",
    "if x > 0:\n    y += 1.0\nelse:\n>BODY",
    "for _ in tf.range(tf.cast(x + 1, tf.int32)):\n>BODY",
    "n = x\nwhile n > 0:\n>BODY\n    n -= 1.0",
    "for limit in (0.0, 1.0):\n    if x < limit:\n        break\n>BODY",
    "for _ in tf.range(2):\n    if x > 0:\n>>BODY",
]
STEP = """
def fetch():
    LOG.append(0)
    return READ
def unfollowed(_):
    return READ
traced_fetch = DECORATE(lambda: READ)
def advance(*_):
    DECLARE
    ADVANCE
def step(x):
    global CALLS
    DECLARE
    y = x * 0.0
    NOISE
>CONTROL
    return y + AFTER
"""
CHANGES = """
def changes(kind, number):
    global CALLS
    DECLARE
    CALLS += 1
    if kind == "set":
        @ = VALUE
    elif kind == "replace":
        HOME = NEW
"""


class Program(NamedTuple):
    """The text defines `step(x)` and `changes(kind, number)`, and needs `DECORATE`."""

    text: str
    calls: list[tuple[str, int, float]]  # What to change, to which number, and the argument.
    has_source: bool
    may_be_refused: bool
    may_retrace: bool


def _filled(template, **parts):
    for name, text in parts.items():
        for depth in (2, 1):
            indented = textwrap.indent(text.strip("\n"), "    " * depth)
            template = template.replace(">" * depth + name, indented)
        template = template.replace(name, text)
    return template


@st.composite
def programs(draw):
    pick = draw(st.randoms(use_true_random=True)).choice  # Every mixture is as likely as another.

    (make, target, reads), (module, home, declare) = pick(HOLDERS), HOMES[pick([*HOMES])]
    move, control, detour = pick(MOVES), pick(CONTROLS), pick(DETOURS)
    has_source = pick([True] * 5 + [False])
    value, number = pick(KINDS[:4] if move else KINDS)
    read, target = (text.replace("box", home) for text in (pick(reads), target))
    used = number.replace("@", f"({detour.replace('@', read)})")
    moved = _filled(move.replace("@", target), NUMBER=f"({read})", READ=read)
    is_inside, lines = pick([True, False]), [f"y = y * 0.5 + {used}", moved]
    lines = lines[:: pick([1, -1])]
    body = "\n".join(lines if is_inside else [f"y = y * 0.5 + {used}"])
    control = _filled(control if has_source and "eval" not in detour else "BODY", BODY=body)
    step = _filled(
        STEP.replace("@", target),
        CONTROL=control if is_inside else "\n".join([control, moved][:: pick([1, -1])]),
        AFTER=pick(["0.0", number.replace("@", f"({read})")]),
        NOISE=pick(NOISES),
        ADVANCE=pick([f"{target} = READ + 1.0", f"{target} += 1.0"]),
        READ=read,
    )
    fresh = value.replace("$", "number")
    changes = _filled(
        CHANGES.replace("@", target), VALUE=fresh, HOME=home, NEW=make.replace("$", fresh)
    )
    text = _filled(module, STEP=step, CHANGES=changes, DECLARE=declare)
    text = PRELUDE + _filled(text, BOX=make.replace("$", value.replace("$", "1")))
    # Code that is not rewritten and mentions `globals` is taken to read the log too.
    is_written = (move and (is_inside or "+ x" in move)) or "globals" in home
    is_under_tensor = control != body and bool(is_written)
    calls = [
        (pick(["", "", "set", "replace"]), pick([1, 2, 3]), pick([-1.0, 0.5, 2.0]))
        for _ in range(6)
    ]
    return Program(
        text, calls, has_source, is_under_tensor, bool(move) or not has_source or "globals" in home
    )
