import support_table


def test_the_manuals_table_is_the_registry(target):
    assert support_table.documented(target.backend) == support_table.registered(target.backend)
