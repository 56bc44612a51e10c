import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import InputError, PluginError
from ohdsi_rarefeat.plugin import Model, Selector
from ohdsi_rarefeat.plugin.registry import installed

PLUGIN = """
from ohdsi_rarefeat.plugin import Selector, hookimpl

class First(Selector):
    def __init__(self, share=1):
        self.share = share

    def check_parameters(self):
        1 / self.share

@hookimpl
def register_selectors(register):
    register("first", First)
"""


class Fixed(Selector):
    def select(self, data):
        return [0]


def test_a_plugin_is_found_with_its_origin(install):
    install("acme", PLUGIN)
    assert installed().find("selector", "first").origin == "acme 1.2"
    assert rf.make_selector("first", share=2).share == 2


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ("import no_such_library", "ModuleNotFoundError"),
        ("def broken(:", "SyntaxError"),
        ("raise SystemExit('no licence')", "no licence"),
        (PLUGIN + "    raise RuntimeError('half way')", "half way"),
        (PLUGIN.replace("First(Selector)", "First"), "must be a subclass of Selector"),
        (PLUGIN.replace("share=1", "share"), "give every parameter a default"),
        (PLUGIN.replace("register_selectors", "register_selector"), "unknown hook 'register_selector'"),
        (PLUGIN.replace("@hookimpl", ""), "registers no method"),
        (PLUGIN.replace('"first"', '"../first"'), "cannot name a selector"),
    ],
)
def test_a_broken_plugin_is_named_and_the_others_work(install, source, why):
    install("acme", source)
    assert rf.make_selector("lasso")
    with pytest.raises(PluginError, match=rf"No selector named 'first'.*acme 1\.2 failed to load.*{why}"):
        rf.make_selector("first")


def test_a_plugin_that_raises_on_its_parameters_is_named(install):
    install("acme", PLUGIN)
    with pytest.raises(PluginError, match=r"'first' of acme 1\.2 raised ZeroDivisionError"):
        rf.make_selector("first", share=0)


def test_duplicate_names_are_an_error(install):
    install("acme", PLUGIN)
    install("zenith", PLUGIN)
    with pytest.raises(PluginError, match=r"Both acme 1\.2 and zenith 1\.2 register a selector named 'first'"):
        rf.make_selector("first")


def test_wrong_parameters():
    with pytest.raises(InputError, match=r"no parameter 'n_tree'\. Did you mean 'n_trees'\?"):
        rf.make_model("grf", n_tree=5)
    with pytest.raises(InputError, match=r"'n_trees' parameter .* Got -5"):
        rf.make_model("grf", n_trees=-5)


def test_registering_again_replaces_but_never_shadows(fresh_registry):
    class Edited(Fixed):
        pass

    rf.register("mine", Fixed)
    rf.register("mine", Edited)
    rf.register("mine", Model)
    assert (type(rf.make_selector("mine")), type(rf.make_model("mine"))) == (Edited, Model)
    with pytest.raises(PluginError, match=r"ohdsi-rarefeat .* already has a selector named 'lasso'"):
        rf.register("lasso", Fixed)


@pytest.mark.parametrize(("method", "advice"), [(Fixed(), "the class Fixed itself"), (dict, "Give a subclass")])
def test_registering_something_else(fresh_registry, method, advice):
    with pytest.raises(PluginError, match=advice):
        rf.register("mine", method)
