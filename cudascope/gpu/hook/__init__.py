"""The hook: a C library that sets CUDA limits and records launches in an unmodified program.

Its source is in c/. CUDA loads it into each of the program's processes, through
CUDA_INJECTION64_PATH. The Python code here reads the hook's records and does all the analysis.
"""
