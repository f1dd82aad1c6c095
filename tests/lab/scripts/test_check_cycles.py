"""scripts/check-cycles, on small checkouts with a planted cycle."""

import pytest

from braidlab import build
from braidlab.system import run

PACKAGE = "integrations/python/src/braid"


@pytest.fixture
def check(tmp_path):
    def findings(files: dict[str, str]) -> list[str]:
        run(["git", "init", "--quiet", tmp_path])
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        result = run([build.SOURCE_DIR / "scripts/check-cycles", tmp_path], check=False)
        assert (result.returncode, result.stderr) == (1 if result.stdout else 0, "")
        return result.stdout.splitlines()

    return findings


def test_dependencies_that_point_one_way_pass(check):
    files = {
        "base/time.hpp": "#include <time.h>\n",
        "base/time.cpp": '#include "base/time.hpp"\n',
        "daemon/main.cpp": '#include "base/time.hpp"\n// #include "cli/main.hpp"\n',
        "cli/main.hpp": '#include "base/time.hpp"\n',
        f"{PACKAGE}/__init__.py": "from braid import one\n",
        f"{PACKAGE}/one.py": "from braid import json\n",
        f"{PACKAGE}/json.py": "import one\n",
    }
    assert check(files) == []


def test_a_cycle_of_headers_is_named_with_its_lines(check):
    assert check({"lb/a.hpp": '#include "b.hpp"\n', "lb/b.hpp": '\n#include "lb/a.hpp"\n'}) == [
        "A cycle of files: lb/a -> lb/b -> lb/a",
        "    lb/a.hpp:1 uses lb/b.hpp",
        "    lb/b.hpp:2 uses lb/a.hpp",
    ]


def test_two_sources_may_not_include_each_others_headers(check):
    both = '#include "lb/a.hpp"\n#include "lb/b.hpp"\n'
    assert check({"lb/a.hpp": "", "lb/b.hpp": "", "lb/a.cpp": both, "lb/b.cpp": both}) == [
        "A cycle of files: lb/a -> lb/b -> lb/a",
        "    lb/a.cpp:2 uses lb/b.hpp",
        "    lb/b.cpp:1 uses lb/a.hpp",
    ]


@pytest.mark.parametrize(("top", "allowed"), [("daemon", False), ("tests", True)])
def test_a_folder_and_its_subfolder_may_use_each_other_only_in_tests(check, top, allowed):
    files = {
        f"{top}/a.hpp": "",
        f"{top}/main.cpp": f'#include "{top}/udp/b.hpp"\n',
        f"{top}/udp/b.hpp": '#include "../a.hpp"\n',
    }
    assert check(files)[:1] == ([] if allowed else ["A cycle of folders: daemon -> daemon/udp -> daemon"])


@pytest.mark.parametrize(
    "import_of_a",
    [
        "import braid.a",
        "from braid import a",
        "from . import a",
        "from .a import Thing",
        "def later():\n    from braid.a import Thing",
        "if TYPE_CHECKING:\n    from braid.a import Thing",
    ],
)
def test_every_kind_of_import_counts(check, import_of_a):
    a, b = f"{PACKAGE}/a.py", f"{PACKAGE}/b.py"
    found = check({f"{PACKAGE}/__init__.py": "", a: "import braid.b", b: import_of_a})
    assert found[0] == f"A cycle of files: {a} -> {b} -> {a}"


@pytest.mark.parametrize("client", ["cli", "collectives", "libclient"])
def test_a_client_may_not_include_the_daemon_or_what_is_generated_for_it(check, client):
    source = '#include "daemon/port.hpp"\n#include "daemon/api.grpc.pb.h"\n'
    found = check({"daemon/port.hpp": "", "daemon/api.proto": "", f"{client}/deep/a.cpp": source})
    assert found == [
        f"{client}/deep/a.cpp:{line} uses daemon/{name}: {client}/ must include nothing of daemon/"
        for line, name in ((1, "port.hpp"), (2, "api.proto"))
    ]


def test_only_tests_may_use_tests(check):
    found = check({"tests/fake.hpp": "", "lb/a.cpp": '#include "tests/fake.hpp"\n'})
    assert found == ["lb/a.cpp:1 uses tests/fake.hpp: only tests may use tests/"]
