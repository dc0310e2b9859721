import inspect

import st_subspace
from eval import reference


def test_the_page_is_up_to_date():
    is_current = reference.PAGE.read_text("utf-8") == reference.page()
    assert is_current, "docs/reference.md is out of date. Remake it: python -m eval.reference"


def test_the_page_has_each_public_name_and_its_own_methods():
    page = reference.page()
    for name in st_subspace.__all__:
        assert f"### `{name}`\n" in page
        for member, value in vars(getattr(st_subspace, name)).items():
            if inspect.isfunction(value) and value.__doc__ and member[0] != "_":
                assert f"#### `{name}.{member}`\n" in page
    assert "`SubspaceJohnson.encode`" in page
    assert "`SubspaceJohnson.state_dict`" not in page
