from cudascope.compiler.listing import read_listing
from cudascope.model.kernels.kernel import Place
from cudascope.model.kernels.sass import Instruction, Mix

LISTING = """
\t.section\t.text.k,"ax",@progbits
        .type           k,@function
k:
\t//## File "/opt/cuda/include/intrinsics.hpp", line 90 inlined at "k.cu", line 4
\t//## File "k.cu", line 4
.L_x_7:
        /*0000*/              @!P0 STL.64 [R1], R4                (*"SpillRefill"*);
\t//## File "k.cu", line 5
        /*0010*/         {         LDL R2, [R1+0x8] ;
        /*0020*/                   BRA `(.L_x_7)        }
        .type           $k$helper,@function
        /*0030*/                   RET.REL.NODEC R8 `(k) ;
        /*0040*/                   NOP;
"""


def test_instructions_have_their_lines_marks_and_targets():
    kernel, helper = read_listing(LISTING)
    assert kernel.instructions == (
        Instruction(0x00, "@!P0 STL.64 [R1], R4", Place("k.cu", 4), "spill"),
        Instruction(0x10, "LDL R2, [R1+0x8]", Place("k.cu", 5), "local"),
        Instruction(0x20, "BRA 0x0000", Place("k.cu", 5)),
    )
    assert helper.name == "helper"
    assert helper.instructions == (Instruction(0x30, "RET.REL.NODEC R8 `(k)"),)


def test_a_mix_ignores_labels_and_lines_but_not_operands():
    def mix(old, new):
        return Mix.of(list(read_listing(LISTING.replace(old, new))))

    base = mix("", "")
    assert mix("L_x_7", "L_x_9") == mix("line 5", "line 6") == base
    assert mix("R2,", "R3,").digest != base.digest
    assert mix("LDL", "STL").since(base) == {"LDL": -1, "STL": 1}
