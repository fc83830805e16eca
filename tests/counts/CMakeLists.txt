file(GLOB files CONFIGURE_DEPENDS test_*.py)
attnlab_pytest(counts FILES ${files})
