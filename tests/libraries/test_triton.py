import triton_attention


def test_the_paged_kernels_are_right_under_the_interpreter():
    report = triton_attention.check(level="quick")
    print(report)
    assert report.ok, report
