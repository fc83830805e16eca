import os

os.environ["TRITON_INTERPRET"] = "1"  # read when triton is first imported, by any module
