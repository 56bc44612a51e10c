import subprocess
import sys
from dataclasses import dataclass

import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cli import main
from ohdsi_rarefeat.cli.display import print_table
from ohdsi_rarefeat.design.files import as_yaml
from ohdsi_rarefeat.design.plan import plan
from ohdsi_rarefeat.design.primary import primary_of
from ohdsi_rarefeat.study.engine_checks.example import example
from tests.support.extractions import mci_members
from tests.support.studies import quick_study


@dataclass
class Ending:
    code: int | str
    """What `sys.exit` got: a status, or the message that it prints before exiting with 1."""
    text: str


@pytest.fixture
def rarefeat(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RAREFEAT_CDM", raising=False)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["rarefeat", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return Ending(ending.value.code, "".join(capsys.readouterr()))

    return call


def test_help_imports_nothing_heavy():
    probe = "import sys, ohdsi_rarefeat.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout.split()
    assert "typer" in loaded
    assert not {"numpy", "pandas", "pydantic", "duckdb", "rich"} & set(loaded)


def test_init_writes_a_commented_file_and_never_overwrites_unasked(rarefeat, tmp_path):
    assert rarefeat("init", "mci_ad", "study.yaml").code == 0
    assert "already exists" in rarefeat("init", "cad_mortality", "study.yaml").code
    assert "# Lists multiply out." in (tmp_path / "study.yaml").read_text()
    assert "name: mci_ad" in (tmp_path / "study.yaml").read_text()


@pytest.mark.parametrize(("arguments", "file"), [((), "study.yaml"), (("mine.yml",), "mine.yml")])
def test_init_without_a_name_writes_the_recommended_design(rarefeat, tmp_path, arguments, file):
    assert rarefeat("init", *arguments).code == 0
    study = rf.load_study(tmp_path / file)
    assert [each.name for each in plan(study)["history"].analyses] == ["risk_score", "covariates+logistic", "lasso"]
    assert primary_of(study).analysis == "risk_score"


def test_init_takes_no_mistyped_name_for_a_file(rarefeat, tmp_path):
    assert "Did you mean 'mci_ad'" in rarefeat("init", "mci-ad").code
    assert not list(tmp_path.iterdir())


def test_a_suggested_command_quotes_the_path(rarefeat):
    assert "rarefeat check 'my study.yaml' --cdm" in rarefeat("init", "mci_ad", "my study.yaml").text


def test_a_tables_cells_cannot_steer_the_terminal(capsys):
    print_table(["Finding"], [["one\x1b[2J\n[bold]two"]])
    assert capsys.readouterr().out.split()[-3:] == ["one", "[2J", "[bold]two"]


def test_every_command_works_with_a_select_only_role(rarefeat, postgres, simulated_schema, tmp_path, monkeypatch):
    (tmp_path / "study.yaml").write_text(as_yaml(quick_study()))
    where = ["study.yaml", "--cdm", postgres.url, "--cdm-schema", simulated_schema]
    endings = [
        rarefeat("check", *where),
        rarefeat("sql", *where),
        rarefeat("package", *where, "--out", "package"),
        rarefeat("run", *where, "--out", "out", "--set", "selections.common.n_features=3", "--database-id", "site"),
    ]
    assert [ending.code for ending in endings] == [0] * 4
    assert "can run the study" in endings[0].text
    assert "SELECT" in endings[1].text
    assert "common+union+logistic" in endings[3].text
    assert (tmp_path / "out" / "results_site.zip").exists()
    assert postgres.password not in "".join(ending.text for ending in endings)


def test_plugins_lists_kind_origin_description_and_parameters(rarefeat):
    text = rarefeat("plugins").text
    assert "tgl  (selector, ohdsi-rarefeat" in text
    assert "n_replicates=100" in text
    assert "whether a row has any of its codes" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run mci_ad --out out", "No database was given"),
        ("run mci_ad --cdm none.duckdb --out out", "There is no file none.duckdb"),
        ("run mci-ad --cdm none.duckdb --out out", "Did you mean 'mci_ad'"),
        ("run mci_ad --cdm none.duckdb --out out --set selections.tgl.replicates=3", "Did you mean 'n_replicates'"),
        ("run mci_ad --cdm {cdm} --out out --database-id ../up", "cannot be a database id"),
        ("run mci_ad --cdm {cdm} --out {cdm}", "is a file"),
        ("sql mci_ad --dialect mysql", "no translation"),
        ("load nowhere cdm.duckdb", "nowhere"),
        ("simulate cdm.duckdb --persons 0", "persons"),
    ],
)
def test_bad_input_ends_in_one_message_and_writes_nothing(rarefeat, simulated_cdm, tmp_path, arguments, message):
    assert message in rarefeat(*arguments.format(cdm=simulated_cdm).split()).code
    assert not list(tmp_path.iterdir())


def test_a_failing_url_shows_no_password_and_no_traceback(postgres, tmp_path):
    url = postgres.url.replace(postgres.password, "hunter2")
    command = [sys.executable, "-m", "ohdsi_rarefeat", "check", "mci_ad", "--cdm", url]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert (done.returncode, done.stderr[:24]) == (1, "Error: Cannot connect to")
    assert "hunter2" not in done.stdout + done.stderr


def test_the_self_test_needs_no_study_and_fails_the_command(rarefeat, tmp_path, monkeypatch):
    file = mci_members(1).write(tmp_path / "cdm.duckdb")
    assert "Name the study" in rarefeat("check", "--cdm", file).code
    monkeypatch.setattr(example().expressions["LEN"], "answer", "7")
    ending = rarefeat("check", "--self-test", "--cdm", file)
    assert ending.code == 1
    assert "gave 6, where 7 is right" in ending.text
    assert "The self-test failed." in ending.text
