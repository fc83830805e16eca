file(GLOB files CONFIGURE_DEPENDS test_*.py ../mutants/test_*.py)
attnlab_pytest(python FILES ${files})
