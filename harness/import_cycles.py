"""An import-linter contract that forbids any import cycle between files.

The built-in `acyclic_siblings` compares the children of a package with one another, so it misses
a cycle between a package's `__init__.py` and a module inside it.
"""

from graphlib import CycleError, TopologicalSorter

from importlinter import Contract, ContractCheck, output


class AcyclicFiles(Contract):
    """No file imports itself by way of others, even in a function or under `TYPE_CHECKING`."""

    def check(self, graph, verbose):
        imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
        try:
            TopologicalSorter(imports).prepare()
        except CycleError as error:
            return ContractCheck(kept=False, metadata={"cycle": error.args[1][::-1]})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check):
        output.print_error(" -> ".join(check.metadata["cycle"]))
