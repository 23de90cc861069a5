"""Runs scripts/check-layers on small trees of sources."""

import subprocess
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "check-layers"


def check(files: dict[str, str]) -> tuple[int, str]:
    with tempfile.TemporaryDirectory() as root:
        for name, text in files.items():
            path = Path(root, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        result = subprocess.run([SCRIPT, root], capture_output=True, text=True, check=False)
    return result.returncode, result.stdout + result.stderr


def include(name: str) -> str:
    return f'#include "{name}"\n'


def inside(namespace: str, code: str) -> str:
    return f"namespace muster::{namespace} {{\n{code}\n}}\n"


class CheckLayers(unittest.TestCase):
    def assert_fails(self, files: dict[str, str], message: str) -> None:
        status, output = check(files)
        self.assertIn(message, output)
        self.assertEqual(status, 1)

    def assert_passes(self, files: dict[str, str]) -> None:
        self.assertEqual(check(files), (0, ""))

    def test_layers(self) -> None:
        self.assert_passes({"engine/a.h": include("model/b.h")})
        self.assert_fails({"model/b.h": include("engine/a.h")}, "model/b.h includes a later layer")
        self.assert_fails({"other/a.h": ""}, "other is not a known layer")
        self.assert_fails({"control/a.cpp": "#include <thread>\n"}, "must not use I/O")
        self.assert_fails({}, "holds no sources")

    def test_folders_that_include_each_other(self) -> None:
        chain = {"launch/a/x.h": include("launch/b/x.h"), "launch/b/x.h": include("launch/c/x.h")}
        self.assert_passes(chain)
        self.assert_fails(
            chain | {"launch/c/y.cpp": include("launch/a/x.h")}, "each other: launch/a, launch/b, launch/c"
        )

    def test_asking_for_one_dialect(self) -> None:
        for text in ("bool is = dialect == Dialect::Kai;", "auto it = volcano::kRoot;", include("dialect/kai/a.h")):
            self.assert_fails({"control/a.cpp": text}, "control/a.cpp must reach the dialects through")
            self.assert_passes({"dialect/translate/a.cpp": text})
        self.assert_passes({"sim/a.cpp": include("dialect/translate/a.h") + "Dialect dialect;  // Dialect::Kai"})

    def test_a_parent_and_its_child(self) -> None:
        files = {"serve/x.h": include("serve/deep/er/x.h"), "serve/deep/er/y.h": include("serve/y.h")}
        self.assert_fails(files, "each other: serve, serve/deep/er")

    def test_a_class_in_three_files(self) -> None:
        two = {
            "serve/a.cpp": inside("serve", "Writer::Writer(int size) : size_{size} {}"),
            "serve/b.cpp": inside("serve", "std::function<void(int)> Writer::settler() const { return {}; }"),
        }
        self.assert_passes(two)
        for third in ("Writer::~Writer() = default;", "bool Writer::operator==(const Writer&) const { return 1; }"):
            self.assert_fails(
                two | {"serve/c.cpp": inside("serve", third)}, "muster::serve::Writer has member functions in 3 files"
            )
        for other in (
            inside("bench", "void Writer::send() {}"),
            inside("serve", "void Writer::Call::send() {}"),
            inside("serve", "Writer::Done call() { return Writer::settler('}', 1'000); }"),
            inside("serve", "const int kSize = Writer::size();  // void Writer::send() {}"),
        ):
            self.assert_passes(two | {"serve/c.cpp": other})

    def test_a_type_name_that_is_defined_twice(self) -> None:
        first = {"model/a.h": "struct Seat {};"}
        for second in (
            "class Row { struct Seat { int at; }; };",
            "enum class Seat : uint8_t { Near };",
            "class Row::Seat final : public Base {};",
            "using Seat = int;",
        ):
            self.assert_fails(first | {"control/deep/b.cpp": "\n" + second}, "model/a.h:1")
            self.assert_passes(first | {"sim/b.cpp": second})
        self.assert_passes(first | {"engine/b.h": 'struct Seat; using model::Seat; auto text = "struct Seat {";'})
        self.assert_passes(first | {"engine/b.cpp": "using Seat = model::Seat;"})


if __name__ == "__main__":
    unittest.main()
