"""Small wrong changes to a module's functions, which take effect in the running process."""

import ast
import copy
import inspect
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, ModuleType

_PAIRS = [
    (ast.Lt, ast.LtE),
    (ast.Gt, ast.GtE),
    (ast.Eq, ast.NotEq),
    (ast.Is, ast.IsNot),
    (ast.In, ast.NotIn),
    (ast.Add, ast.Sub),
    (ast.Mult, ast.Div),
    (ast.And, ast.Or),
    ("min", "max"),
]
_OTHER = dict(_PAIRS) | {second: first for first, second in _PAIRS}


@dataclass
class Mutant:
    module: ModuleType
    tree: ast.Module
    function: str  # qualified
    node: ast.AST
    replacement: ast.AST
    name: str  # without a line number, so that it outlasts edits elsewhere

    def apply(self) -> None:
        """There is no way back, so this is for a forked process."""
        self.node.__class__ = type(self.replacement)
        vars(self.node).update(vars(self.replacement))
        code = compile(ast.fix_missing_locations(self.tree), self.module.__file__, "exec")
        target = self.module
        for name in self.function.split("."):
            target = inspect.getattr_static(target, name)
            code = next(each for each in _defined_in(code) if each.co_name == name)
        # A kernel and a property each wrap their function.
        function = getattr(target, "py_func", getattr(target, "fget", target))
        function.__code__ = code.replace(co_freevars=function.__code__.co_freevars)


def _defined_in(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if isinstance(each, CodeType):
            is_generic = each.co_name.startswith("<generic parameters")  # a scope of its own
            yield from _defined_in(each) if is_generic else [each]


def mutants_of(module: ModuleType) -> Iterator[Mutant]:
    tree, seen = ast.parse(inspect.getsource(module)), Counter()
    for function, body in _functions(tree):
        for node in (node for statement in body for node in ast.walk(statement)):
            for replacement in _replacements(node):
                name = f"{function}: {ast.unparse(node)} -> {ast.unparse(replacement)}"
                seen[name] += 1
                name += f" ({seen[name]})" if seen[name] > 1 else ""
                yield Mutant(module, tree, function, node, replacement, name)


def _functions(scope: ast.AST, prefix: str = "") -> Iterator[tuple[str, list[ast.stmt]]]:
    for node in scope.body:
        if isinstance(node, ast.FunctionDef):
            yield prefix + node.name, node.body
        elif isinstance(node, ast.ClassDef):
            yield from _functions(node, f"{prefix}{node.name}.")


def _replacements(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.Compare(ops=ops):
            for at, op in enumerate(ops):
                yield _with(node, ops=[*ops[:at], _OTHER[type(op)](), *ops[at + 1 :]])
        case ast.BinOp(op=op) | ast.BoolOp(op=op) | ast.AugAssign(op=op) if type(op) in _OTHER:
            yield _with(node, op=_OTHER[type(op)]())
        case ast.Call(func=ast.Name(id=name)) if name in _OTHER:
            yield _with(node, func=ast.Name(_OTHER[name], ast.Load()))
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            yield operand
        case (
            ast.Expr(value=ast.Call())
            | ast.Assign(targets=[ast.Attribute() | ast.Subscript()])
            | ast.AugAssign()
            | ast.Raise()
            | ast.Break()
            | ast.Continue()
        ):
            yield ast.Pass()


def _with(node: ast.AST, **fields: object) -> ast.AST:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed
