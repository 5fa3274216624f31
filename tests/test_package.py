import subprocess
import sys

import explorer as ex


def test_importing_and_simulating_load_no_user_interface():
    program = (
        "import sys, explorer as ex; ex.Simulation().trace;"
        "print(sorted({'plotly', 'ipywidgets', 'anywidget'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_every_public_name_resolves():
    assert [name for name in ex.__all__ if not hasattr(ex, name)] == []
