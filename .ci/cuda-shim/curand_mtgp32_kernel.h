// clang 14 includes this header of cuRAND, which a toolkit need not have.
