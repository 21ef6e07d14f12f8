"""Every small change to the solution in an exercise's cell."""

import ast
import copy

OPERATORS = {
    ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult, ast.Pow: ast.Mult,
    ast.Mod: ast.FloorDiv, ast.FloorDiv: ast.Mult, ast.BitAnd: ast.BitOr, ast.BitOr: ast.BitAnd,
    ast.MatMult: ast.Mult, ast.Lt: ast.Gt, ast.Gt: ast.Lt, ast.GtE: ast.Gt, ast.LtE: ast.Lt,
    ast.Eq: ast.NotEq, ast.In: ast.NotIn, ast.NotIn: ast.In,
}  # fmt: skip
NAMES = {
    "sum": "mean", "mean": "sum", "sin": "cos", "cos": "sin", "tan": "sin", "all": "any",
    "any": "all", "minimum": "maximum", "maximum": "minimum", "min": "max", "max": "min",
    "cumsum": "cumprod", "cumprod": "cumsum", "exp": "exp2", "log10": "log", "relu": "softplus",
    "softplus": "relu", "sigmoid": "tanh", "psum": "pmean", "uniform": "normal", "argmax": "argmin",
    "ones_like": "zeros_like", "zeros": "ones", "float32": "bfloat16",
}  # fmt: skip

# Changes that leave an answer right, by exercise: the line and column in the solution, what the
# code was, and what it became.
EQUIVALENT = {
    "0.2": ["2:58 1 -> 2"],  # any safe divisor will do
    "1.2": ["2:11 np.array([x, -y]) -> [x, -y]"],
    "2.7": ["7:55 0 -> 1"],  # JAX reads past the end as the last entry, here and in others below
    "3.1": ["0:30 256 -> 257", "0:9 800 -> 801", "0:15 800 -> 801"],  # an estimate, good to 1 %
    "3.5": ["1:23 jax.tree.leaves(rays) -> rays", "1:45 0 -> 1"],
    "4.4": [
        "1:39 0 -> 1",
        "5:48 jnp.minimum(index, count - 1) -> index",
        "5:67 count - 1 -> count + 1",
        "5:67 count - 1 -> count",
    ],
    "5.1": [
        "2:52 jnp.where(index < len(rows), 1 -> index < len(rows)",
        "2:16 jnp.minimum(index, len(rows) - -> index",
        "2:35 len(rows) - 1 -> len(rows) + 1",
        "2:35 len(rows) - 1 -> len(rows)",
    ],
    "5.2": ["1:20 jax.lax.psum -> jax.lax.pmean"],  # the number of devices cancels
    "5.3": ["5:29 jax.lax.psum -> jax.lax.pmean"],
    "8.5": ["4:50 1 -> 2"],
    "8.6": [  # a vector's length cancels, so a mean will do for a sum
        "3:55 1 -> 2",
        "6:15 density(points).sum -> density(points).mean",
        "9:14 (weights[..., None] * outward) -> (weights[..., None] * outward)",
    ],
    "9.4": ["3:49 True -> False", "8:81 True -> False"],  # zip's `strict`
    "11.1": ["2:64 2 -> 3"],
    "11.2": ["2:61 True -> False"],
    "12.2": ["1:63 2 -> 3"],
    "12.4": ["3:62 1e-12 -> 1.3000000000000001e-12"],
    "12.6": ["2:52 1 -> 2"],
    "13.1": ["3:46 1 -> 2", "3:61 1 -> 2", "3:64 1 -> 2"],  # JAX clamps an index
    "13.2": ["2:37 3 -> 4"],
    "14.1": ["3:17 jnp.sum -> jnp.mean", "4:24 3 -> 4"],
}


def changes(node):
    """What a node might be instead."""

    def but(**parts):
        changed = copy.copy(node)
        vars(changed).update(parts)
        return changed

    match node:
        case ast.BinOp() | ast.AugAssign() if type(node.op) in OPERATORS:
            yield but(op=OPERATORS[type(node.op)]())
            yield from [node.left] if isinstance(node, ast.BinOp) else []
        case ast.Compare(ops=[operator]) if type(operator) in OPERATORS:
            yield but(ops=[OPERATORS[type(operator)]()])
        case ast.UnaryOp(operand=ast.Constant(value=1)):
            yield ast.Constant(0)  # for two axes, axis=1 would be no change
        case ast.UnaryOp():
            yield node.operand
        case ast.Constant(value=bool()):
            yield but(value=not node.value)
        case ast.Constant(value=int() | float()):
            yield but(
                value=node.value + 1 if isinstance(node.value, int) else 1.3 * node.value or 0.1
            )
        case ast.Attribute(attr="T"):
            yield node.value
        case ast.Attribute() if node.attr in NAMES:
            yield but(attr=NAMES[node.attr])
        case ast.Call(args=[first, *_]):
            yield first  # as if the call were forgotten
        case ast.Expr():
            yield ast.Pass()


def mutants(code):
    """For each change inside the solution: the change in words, and the cell without its check."""
    lines = code.splitlines()
    marked = [number for number, line in enumerate(lines, start=1) if "SOLUTION" in line]
    tree = ast.parse("\n".join(line for line in lines if "course." not in line))

    class Replacing(ast.NodeTransformer):
        def visit(self, node):
            return self.new if getattr(node, "chosen", False) else self.generic_visit(node)

    for node in ast.walk(tree):
        if marked[0] <= getattr(node, "lineno", 0) <= marked[-1]:
            for new in list(changes(node)):
                replacing, node.chosen = Replacing(), True
                replacing.new = new
                program = ast.unparse(
                    ast.fix_missing_locations(replacing.visit(copy.deepcopy(tree)))
                )
                node.chosen = False
                where = f"{node.lineno - marked[0]}:{node.col_offset}"
                yield f"{where} {ast.unparse(node)[:30]} -> {ast.unparse(new)[:30]}", program
