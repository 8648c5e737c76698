"""InstCount and Autophase: vectors of counts, in CompilerGym's order."""

import functools
from collections.abc import Iterator

import numpy as np
from gymnasium import spaces

from cgray.llvm import walker
from cgray.observations.probes import ObservedModule
from cgray.observations.spec import MAX_COUNT, ObservationSpec, keyed

INST_COUNT = """
    TotalInsts TotalBlocks TotalFuncs Ret Br Switch IndirectBr Invoke Resume Unreachable CleanupRet
    CatchRet CatchSwitch CallBr FNeg Add FAdd Sub FSub Mul FMul UDiv SDiv FDiv URem SRem FRem Shl
    LShr AShr And Or Xor Alloca Load Store GetElementPtr Fence AtomicCmpXchg AtomicRMW Trunc ZExt
    SExt FPToUI FPToSI UIToFP SIToFP FPTrunc FPExt PtrToInt IntToPtr BitCast AddrSpaceCast
    CleanupPad CatchPad ICmp FCmp PHI Call Select UserOp1 UserOp2 VAArg ExtractElement
    InsertElement ShuffleVector ExtractValue InsertValue LandingPad Freeze
"""
AUTOPHASE = """
    BBNumArgsHi BBNumArgsLo onePred onePredOneSuc onePredTwoSuc oneSuccessor twoPred twoPredOneSuc
    twoEach twoSuccessor morePreds BB03Phi BBHiPhi BBNoPhi BeginPhi BranchCount returnInt
    CriticalCount NumEdges const32Bit const64Bit numConstZeroes numConstOnes UncondBranches
    binaryConstArg NumAShrInst NumAddInst NumAllocaInst NumAndInst BlockMid BlockLow NumBitCastInst
    NumBrInst NumCallInst NumGetElementPtrInst NumICmpInst NumLShrInst NumLoadInst NumMulInst
    NumOrInst NumPHIInst NumRetInst NumSExtInst NumSelectInst NumShlInst NumStoreInst NumSubInst
    NumTruncInst NumXorInst NumZExtInst TotalBlocks TotalInsts TotalMemInst TotalFuncs ArgsPhi
    testUnary
"""
# The features that are neither one of the walker's tallies nor named after their opcode.
_OPCODES_OF = {
    "AtomicCmpXchg": "cmpxchg",
    "VAArg": "va_arg",
    "BranchCount": "br",
    "TotalMemInst": "getelementptr load store alloca call invoke",
    "testUnary": "alloca load va_arg extractvalue fneg trunc zext sext fptoui fptosi uitofp sitofp "
    "fptrunc fpext ptrtoint ptrtoaddr inttoptr bitcast addrspacecast",
}


def observations() -> Iterator[ObservationSpec]:
    names = INST_COUNT.split()
    counts = _vector("InstCount", INST_COUNT, detailed=False)
    densities = counts.derive(
        "InstCountNorm",
        lambda values: (values[1:] / max(values[0], 1)).astype(np.float32),
        # Declarations count as functions, so there can be more functions than instructions.
        spaces.Box(0, np.finfo(np.float32).max, (len(names) - 1,), np.float32),
    )
    autophase = _vector("Autophase", AUTOPHASE, detailed=True)
    yield from (counts, keyed(counts, (f"{name}Count" for name in names)))
    yield from (densities, keyed(densities, (f"{name}Density" for name in names[1:])))
    yield from (autophase, keyed(autophase, AUTOPHASE.split()))


def _vector(id: str, features: str, *, detailed: bool) -> ObservationSpec:
    def translate(counts: bytes) -> np.ndarray:
        columns, starts = _layout(features)
        return np.add.reduceat(np.frombuffer(counts, np.int64)[columns], starts)

    length = len(features.split())
    space = spaces.Box(0, MAX_COUNT, (length,), np.int64)
    zeros = np.zeros(length, np.int64)
    return ObservationSpec(id, space, zeros, (ObservedModule.counts, detailed), translate)


@functools.cache
def _layout(features: str) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the walker's counts to add up, and where each feature's indices start."""
    known, starts = walker.count_names(), []
    columns: list[int] = []
    for name in features.split():
        opcodes = _OPCODES_OF.get(name, name.removeprefix("Num").removesuffix("Inst").lower())
        starts.append(len(columns))
        columns += map(known.index, [name] if name in known else opcodes.split())
    return np.array(columns), np.array(starts)
