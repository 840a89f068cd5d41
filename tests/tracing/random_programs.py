"""Draws the text of Python functions with branches, loops, jumps and variable updates."""

import random

FLOATS = ("a", "b", "c", "box.value", "table['key']")


class Program:
    """`text` defines `program(x, y, n, w, total)`, for two floats, an int and two variables."""

    def __init__(self, seed):
        self.random, self.loops = random.Random(seed), 0
        lines = [
            "a, b, c = x, y, x * w",
            "box, table = Box(), {'key': y}",
            "box.value = x",
            "k = 0",
        ]
        lines += [line for _ in range(3) for line in self.statement(3, False)]
        lines += [f"return {' + '.join(FLOATS)} + tf.cast(k, x.dtype) * x"]
        header = [
            "class Box: pass",
            "def bent(t):",
            "    if t < 0.1:",
            "        return t * t * 0.5",
            "    return tf.sin(t)",
            "def program(x, y, n, w, total):",
        ]
        self.text = "\n".join([*header, *["    " + line for line in lines], ""])

    def pick(self, *options):
        return self.random.choice(options)

    def number(self, depth=2):
        if not depth:
            return self.pick(*FLOATS, "x", "y", "(w * 1)", "(total * 0.1)")
        p, q = self.number(depth - 1), self.number(0)
        return self.pick(
            f"tf.sin({p} * {q})",
            f"({p} * 0.5 - {q} * 0.3)",
            f"tf.tanh(bent({p}) + {q})",
            f"({p} if {self.test(0)} else {q})",
        )

    def test(self, depth=1):
        limit = self.random.uniform(-0.7, 0.7)
        simple = self.pick(
            *[f"{self.number(0)} {self.pick('<', '>')} {limit:.4f}"] * 3,
            f"{limit:.4f} < {self.number(0)} < 0.9137",
            self.pick("k % 2 == 0", "n > 1", "k < n", "True", "0"),
        )
        if not depth:
            return simple
        return self.pick(
            simple, simple, f"not {simple}", f"{simple} {self.pick('and', 'or')} {self.test(0)}"
        )

    def block(self, depth, in_loop, may_jump=False):
        count = self.random.randint(1, 2)
        lines = [line for _ in range(count) for line in self.statement(depth - 1, in_loop)]
        if may_jump and self.random.random() < 0.4:
            lines.append(self.pick(f"return {self.number(1)}", *["break", "continue"] * in_loop))
        return ["    " + line for line in lines]

    def statement(self, depth, in_loop):
        kind = self.pick("set", "set", "update", *["if", "if", "loop"] * (depth > 0))
        if kind == "set":
            target = self.pick(*FLOATS)
            return self.pick(
                [f"{target} = {self.number()}"],
                [f"{target} += {self.number(1)} * 0.25", "k += 1"],
                [f"spare = {self.number(1)}", f"{target} = spare * tf.cos(spare)"],
            )
        if kind == "update":
            return [f"total.{self.pick('assign', 'assign_add')}(tf.sin({self.number(1)}))"]
        if kind == "if":
            lines = [f"if {self.test()}:", *self.block(depth, in_loop, True)]
            for clause in self.pick([], ["else:"], [f"elif {self.test()}:", "else:"]):
                lines += [clause, *self.block(depth, in_loop, True)]
            return lines
        self.loops += 1
        i = f"i{self.loops}"
        head = self.pick(
            [f"for {i} in tf.range(n):"],
            [f"for {i} in range(n + 1, 0, -2):", f"    k += {i}"],
            [f"for {i} in range(2):"],
            [f"for {i} in tf.stack([x, y]):", f"    a = a * 0.5 + {i}"],
            [f"{i} = 0", f"while {i} < n and ({self.test()}):", f"    {i} += 1"],
            [f"{i} = n * 0", "while True:", f"    {i} += 1", f"    if {i} > 2: break"],
        )
        otherwise = ["else:", *self.block(1, in_loop)] if self.random.random() < 0.2 else []
        return [*head, *self.block(depth, True), *otherwise]
