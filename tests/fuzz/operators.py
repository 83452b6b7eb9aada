"""Associative operators with their neutral elements. Many do not commute."""

from dataclasses import dataclass

from fuzz.writer import BOOL, FLOAT_LIMIT, FLOATS, I64, INTEGERS, Type


@dataclass
class Operator:
    """It combines tuples of `types`. A float sum `grows` past the limit on floats."""

    text: str
    neutral: str
    types: list[Type]
    commutes: bool = True
    grows: bool = False

    def __str__(self):
        return f"{self.text} {self.neutral}"

    def tamed(self, text, rank):
        """The result `text`, with `rank` dimensions over the operands', back within the limit."""
        function = f"(% {FLOAT_LIMIT + 1})"
        for _ in range(rank + len(self.types[0].shape)):
            function = f"(map {function})"
        return f"({function} {text})" if self.grows else text


def operator_on(w, type, commuting=False):
    if type.shape:
        inner = operator_on(w, type.row, commuting)
        neutral = f"(replicate {type.shape[0]} {inner.neutral})"
        return Operator(f"(map2 {inner.text})", neutral, [type], inner.commutes, inner.grows)
    t = type.element
    if t == "bool":
        text, neutral = w.pick([("(&&)", "true"), ("(||)", "false"), ("(!=)", "false")])
        return Operator(text, neutral, [type])
    if not commuting and w.chance(40):
        bodies = ["if b != 0 then b else a", "if a != 0 then a else b"]
        bodies += ["if a & 1 == 0 then a + b else a - b"] * 4 * (t in INTEGERS)
        return Operator(f"(\\a b -> {w.pick(bodies)})", f"0{t}", [type], commutes=False)
    if t in FLOATS:
        if t != "f16" and w.chance(60):
            return Operator("(+)", f"0{t}", [type], grows=True)
        name, neutral = w.pick([("min", FLOAT_LIMIT), ("max", -FLOAT_LIMIT)])
        return Operator(f"{t}.{name}", f"({neutral}{t})", [type])
    if w.chance(20):
        free = w.named(type)
        shifted, scaled = (f"a + b - {free}", free.name), (f"a + b + {free} * a * b", f"0{t}")
        body, neutral = w.pick([shifted, scaled])
        return Operator(f"(\\a b -> {body})", neutral, [type])
    known = [("(+)", f"0{t}")] * 4 + [("(*)", f"1{t}"), ("(^)", f"0{t}"), ("(|)", f"0{t}")]
    known += [("(&)", f"(!0{t})"), (f"{t}.min", f"{t}.highest"), (f"{t}.max", f"{t}.lowest")]
    return Operator(*w.pick(known), [type])


def operator_on_pairs(w, commuting=False):
    t = w.element(INTEGERS)
    kind = w.below(2 if commuting else 4)
    if kind == 0:
        body = "if a > b || (a == b && p < q) then (a, p) else (b, q)"
        return _on_pairs(body, f"({t}.lowest, i64.highest)", [Type(t), I64], True)
    first, second = operator_on(w, Type(t), commuting), operator_on(w, I64, commuting)
    if kind == 1:
        body = f"({first.text} a b, {second.text} p q)"
        neutral = f"({first.neutral}, {second.neutral})"
        return _on_pairs(body, neutral, [Type(t), I64], first.commutes and second.commutes)
    if kind == 2:
        segmented = f"(if q then b else {first.text} a b, p || q)"
        return _on_pairs(segmented, f"({first.neutral}, false)", [Type(t), BOOL], False)
    # Composes the functions `x -> (2a + 1) x + p`. An odd factor never wipes out what came before.
    return _on_pairs("(2 * a * b + a + b, p * (2 * b + 1) + q)", f"(0{t}, 0{t})", [Type(t)] * 2)


def _on_pairs(body, neutral, types, commutes=False):
    return Operator(f"(\\(a, p) (b, q) -> {body})", neutral, types, commutes)
