from graphlib import TopologicalSorter

import grimp


def test_no_files_import_each_other_in_a_circle_not_even_for_types():
    graph = grimp.build_graph("hypnod", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # This raises an error that names the circle.
    assert {*TopologicalSorter(imports).static_order()} == graph.modules
