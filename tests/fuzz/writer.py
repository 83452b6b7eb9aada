"""What the generator knows as it writes a program: names in scope, who owns them, and the cost."""

import math
import re
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from hypothesis import strategies as st

from fuzz.marks import mark, plain

INTEGERS = ("i32", "i64", "i8", "i16", "u8", "u16", "u32", "u64")
FLOATS = ("f32", "f64", "f16")
ELEMENTS = (*INTEGERS, *FLOATS, "bool")

# Every float is a whole number of at most this magnitude. So arithmetic is exact, in any order and
# fused or not, and results can be compared for equality.
FLOAT_LIMIT = 31


@dataclass(frozen=True)
class Type:
    """A size is a name or a numeral."""

    element: str
    shape: tuple[str, ...] = ()

    def __str__(self):
        return "".join(f"[{size}]" for size in self.shape) + self.element

    @property
    def row(self):
        return Type(self.element, self.shape[1:])

    def times(self, *sizes):
        return Type(self.element, (*sizes, *self.shape))

    def filled(self, scalar):
        return f"(replicate {self.shape[0]} {self.row.filled(scalar)})" if self.shape else scalar

    @property
    def simplest(self):
        return self.filled("true" if self.element == "bool" else f"1{self.element}")


I64, BOOL = Type("i64"), Type("bool")


@dataclass
class Variable:
    """An index lies `within` a size. An array may be consumed in the block that is its `owner`."""

    name: str
    type: Type
    within: str | None = None
    owner: list | None = None
    aliases: set = field(default_factory=set)
    is_state: bool = False

    def __str__(self):
        return self.name


class Rules(list):
    """Ways to write something, each as often as its weight. One that cannot apply gives None."""

    def weight(self, weight):
        return lambda rule: self.extend([rule] * weight) or rule


SCALARS, FRESH_ARRAYS, ARRAYS, STATEMENTS = Rules(), Rules(), Rules(), Rules()


class Writer:
    """`bounds` has each size's largest value. No operation runs more than `budget` times."""

    def __init__(self, draw, elements, bounds, budget, leaf):
        self.draw, self.elements, self.budget, self.leaf = draw, elements, budget, leaf
        self.bounds = {"0": 0, "1": 1, "2": 2, "3": 3} | bounds
        self.sizes = [*bounds] * 3 + ["0", "1", "2", "3"]
        self.variables, self.consumed, self.lines, self.functions = [], set(), [], []
        self.library = None  # rules for calls of the standard library, if they are wanted
        self.repeats, self.fuel, self.names, self.in_parallel = 1, 0, 0, False

    def below(self, count):
        return self.draw(st.integers(0, count - 1))

    def chance(self, percent):
        return self.below(100) >= 100 - percent

    def pick(self, options):
        return options[self.below(len(options))] if options else None

    def visible(self, wanted=lambda variable: True):
        return [v for v in self.variables if not v.aliases & self.consumed and wanted(v)]

    def recent(self, wanted=lambda variable: True):
        """A variable, more likely a late one, so that values flow through the program."""
        return self.pick(self.visible(wanted)[-self.pick([1, 2, 3, 4, 100]) :])

    def affords(self, *sizes):
        return self.repeats * math.prod(max(self.bounds[size], 1) for size in sizes) <= self.budget

    def array(self, ranks=(1, 2, 3)):
        """An array variable whose every element can be visited from here, or None."""
        return self.recent(lambda v: len(v.type.shape) in ranks and self.affords(*v.type.shape))

    def size(self, *beside):
        """A size that is affordable `beside` others, usually that of a recent array."""
        array = self.recent(lambda v: v.type.shape and self.affords(v.type.shape[0], *beside))
        if array and self.chance(80):
            return array.type.shape[0]
        return self.pick([size for size in self.sizes if self.affords(size, *beside)]) or "1"

    def type(self, ranks=(0, 1, 1, 1, 2, 2, 3), beside=()):
        like, rank = self.recent(), self.pick(ranks)
        if like and len(like.type.shape) == rank and self.affords(*like.type.shape, *beside):
            shape = like.type.shape
        else:
            shape = ()
            for _ in range(rank):
                shape += (self.size(*shape, *beside),)
        return Type(like.type.element if like and self.chance(60) else self.element(), shape)

    def element(self, among=ELEMENTS):
        return self.pick([each for each in self.elements if each in among] or among)

    def name(self, letter):
        self.names += 1
        return f"{letter}{self.names}"

    def variable(self, type, within=None):
        name = self.name("j" if within else "xvg"[min(len(type.shape), 2)])
        return Variable(name, type, within, aliases={name})

    def bind(self, types, text, fresh=False, sizes=()):
        """Adds a `let` to the current block. An array that is not `fresh` aliases all it names."""
        named = set(re.findall(r"\w+", plain(text)))
        arrays = [v for v in self.variables if v.name in named and v.type.shape]
        bound = [self.variable(type) for type in types]
        for variable in bound:
            if variable.type.shape and fresh:
                variable.owner = self.lines
            elif variable.type.shape:
                variable.aliases.update(*(array.aliases for array in arrays))
        pattern = ", ".join(f"{v}: {v.type}" if sizes else v.name for v in bound)
        pattern = f"({pattern})" if sizes or len(bound) > 1 else pattern
        self.lines.append(mark(f"let {''.join(f'[{s}] ' for s in sizes)}{pattern} = {text} "))
        self.variables += bound
        self.sizes += sizes
        return bound

    def named(self, type, text=None, fresh=False):
        return self.bind([type], text or self.value(type, fresh), fresh)[0]

    def new_size(self, bound):
        self.bounds[size := self.name("s")] = bound
        return size

    def apply(self, rules, *arguments):
        for _ in range(4):
            if text := self.pick(rules)(self, *arguments):
                return text
        return None

    def value(self, type, fresh=False):
        """An expression of this type that needs no parentheses and cannot fail."""
        text = None
        if self.fuel > 0 and self.chance(70):
            self.fuel -= 1
            rules = SCALARS if not type.shape else FRESH_ARRAYS if fresh else FRESH_ARRAYS + ARRAYS
            text = self.apply(self.library if self.library and self.chance(20) else rules, type)
        return mark(text or self.leaf(self, type, fresh), type.simplest)

    def values(self, types):
        return f"({', '.join(map(self.value, types))})"

    @contextmanager
    def scope(self, params=(), repeats=(), parallel=False):
        outer = self.variables, self.sizes, self.lines, self.repeats, self.in_parallel
        self.variables, self.sizes, self.lines = [*self.variables, *params], [*self.sizes], []
        self.repeats *= math.prod(max(self.bounds[size], 1) for size in repeats)
        self.in_parallel |= parallel
        yield
        self.variables, self.sizes, self.lines, self.repeats, self.in_parallel = outer

    def block(self, result, params=(), repeats=(), parallel=False):
        """Perhaps some statements and then `result()`, in a scope that runs `repeats` times."""
        with self.scope(params, repeats, parallel):
            while self.fuel > 0 and self.chance(25):
                self.fuel -= 1
                self.apply(STATEMENTS)
            text = result()
            return f"({''.join(self.lines)}in {text})" if self.lines else text

    def function(self, params, result, size):
        """A lambda for a parallel operation over `size`."""
        body = self.block(result, params, [size], parallel=True)
        binders = (f"({v}: {v.type})" if v.type.shape else v.name for v in params)
        return f"(\\{' '.join(binders)} -> {body})"

    def source(self, size):
        """An array of `size` rows of any type, and a parameter for one of them."""
        array = self.recent(lambda v: size in v.type.shape[:2])
        if array and self.chance(75):
            shape = array.type.shape
            if shape[0] == size:
                return array.name, self.variable(array.type.row)
            row = replace(array.type, shape=(shape[0], *shape[2:]))
            return f"(transpose {array})", self.variable(row)
        if self.fuel <= 0 or self.chance(30):
            return f"(iota {size})", self.variable(I64, within=size)
        element = Type(self.element())
        return self.value(element.times(size)), self.variable(element)

    def mapped(self, size, result):
        """A map over one to three arrays of `size` rows, or a `tabulate`."""
        count = self.pick([1, 1, 1, 2, 2, 3, 0])
        if not count:
            return f"(tabulate {size} {self.function([self.variable(I64, size)], result, size)})"
        arrays, params = zip(*(self.source(size) for _ in range(count)))
        name = "map" if count == 1 else f"map{count}"
        return f"({name} {self.function(params, result, size)} {' '.join(arrays)})"
