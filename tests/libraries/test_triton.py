import triton_attention


def test_the_paged_kernels_are_right_under_the_interpreter():
    report = triton_attention.check(max_len=140, only=["window", "caches"])
    print(report)
    assert report.ok and report.skipped == 0, report
