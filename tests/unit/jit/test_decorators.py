from pcc.entropy.mixing import quantize_magnitude


def test_jit_inline_function_is_callable_from_python():
    assert [quantize_magnitude(0.0), quantize_magnitude(0.75)] == [0, 8]
