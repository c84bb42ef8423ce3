import pytest

from flowjax import FlowjaxError
from flowjax.cli.train import parse_fields
from flowjax.models import MODELS
from flowjax.training import Recipe, load_recipe
from flowjax.training.recipe_files import CONFIGS
from flowjax.training.trainer import training_model


@pytest.mark.parametrize("name", sorted(path.stem for path in CONFIGS.glob("*.toml")))
def test_every_built_in_recipe_loads_and_builds_its_model(name):
    recipe = load_recipe(name)
    assert recipe != Recipe()
    assert load_recipe(recipe) == recipe
    assert training_model(recipe).iterations == recipe.iterations


def test_every_learned_family_has_a_recipe():
    trained = {type(training_model(load_recipe(path))) for path in CONFIGS.glob("*.toml")}
    learned = (family for family, _ in MODELS.values() if family.has_weights)
    assert all(family in trained or family.__base__ in trained for family in learned)


def test_files_extend_each_other_as_saved_on_windows(tmp_path):
    (tmp_path / "base [é].toml").write_text('extends = "quickstart"\nseed = 3\n')
    text = '\ufeffextends = "base [é].toml"\r\nsteps = 1e3\r\n[synthetic]\r\nobjects = 7\r\n'
    (tmp_path / "mine.toml").write_bytes(text.encode())
    expected = load_recipe("quickstart", {"seed": 3, "steps": 1000, "synthetic.objects": 7})
    assert load_recipe(tmp_path / "mine.toml") == expected
    assert expected.synthetic.max_motion == load_recipe("quickstart").synthetic.max_motion


def test_any_field_is_set_from_the_command_line():
    words = "--learning-rate 1e-3 --crop 64 96 --rematerialise --freeze_batch_norm=False"
    words += " --data.1.scale -0.5 0.5 --validation chairs --data-dir 2024-01-01 --init-weights="
    recipe = load_recipe("raft-sintel", parse_fields(words.split()))
    assert (recipe.learning_rate, recipe.crop, recipe.validation) == (1e-3, (64, 96), ("chairs",))
    assert (recipe.rematerialise, recipe.freeze_batch_norm) == (True, False)
    assert [source.scale for source in recipe.data[:2]] == [(-0.2, 0.6), (-0.5, 0.5)]
    assert (recipe.data_dir, recipe.init_weights) == ("2024-01-01", None)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--lerning-rate 1", "Did you mean 'learning_rate'"),
        ("--synthetic.max-moton 1", r"Did you mean 'synthetic\.max_motion'"),
        ("--data.0.dataset chair", "Did you mean 'chairs'"),
        ("--data.5.weight 1", "position below 1"),
        ("--data {weight=1}", "dataset"),
        ("--schedule stair", "Did you mean 'stairs'"),
        ("--steps 1.5", "steps must be int"),
        ("--steps inf", "steps must be int"),
        ("--steps", "steps must be int"),
        ("--steps 0", "above 0"),
        ("--learning-rate 0,001", "learning_rate must be float"),
        ("--crop 64", "crop takes 2 values"),
        ("steps=3", "Expected a field like"),
    ],
)
def test_bad_fields_are_refused(words, message):
    with pytest.raises(FlowjaxError, match=message):
        load_recipe("raft-chairs", parse_fields(words.split()))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("steps = ", r"a\.toml: Not TOML"),
        pytest.param("crop = " + "[" * 9999, "Not TOML", id="nested"),
        ('extends = "a.toml"', "extends itself"),
        ('extends = "quikstart"', "Did you mean 'quickstart'"),
    ],
)
def test_bad_files_are_refused(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(FlowjaxError, match=message):
        load_recipe(tmp_path / "a.toml")
