from examples import custom_op


def test_the_right_op_passes_and_the_careless_one_shrinks_to_scalars(capsys):
    custom_op.main(examples=8)
    printed = capsys.readouterr().out
    assert "snake: first and second derivatives are right" in printed
    assert "careless_snake: wrong derivative of order 1 for argument 1 (at" in printed
    assert "At fault: the gradient of Snake" in printed
    assert printed.count("shape=()") == 2
