"""The name of each instruction that a kernel may hold. A test compares them with the Khronos grammar."""

# Each run of consecutive opcodes, by its first.
_RUNS = {
    0: "Nop Undef SourceContinued Source SourceExtension Name MemberName String Line",
    10: "Extension ExtInstImport ExtInst",
    14: "MemoryModel EntryPoint ExecutionMode Capability",
    19: "TypeVoid TypeBool TypeInt TypeFloat TypeVector TypeMatrix TypeImage TypeSampler TypeSampledImage "
    "TypeArray TypeRuntimeArray TypeStruct TypeOpaque TypePointer TypeFunction TypeEvent TypeDeviceEvent "
    "TypeReserveId TypeQueue TypePipe TypeForwardPointer",
    41: "ConstantTrue ConstantFalse Constant ConstantComposite ConstantSampler ConstantNull",
    48: "SpecConstantTrue SpecConstantFalse SpecConstant SpecConstantComposite SpecConstantOp",
    54: "Function FunctionParameter FunctionEnd FunctionCall",
    59: "Variable ImageTexelPointer Load Store CopyMemory CopyMemorySized AccessChain InBoundsAccessChain "
    "PtrAccessChain ArrayLength GenericPtrMemSemantics InBoundsPtrAccessChain Decorate MemberDecorate "
    "DecorationGroup GroupDecorate GroupMemberDecorate",
    77: "VectorExtractDynamic VectorInsertDynamic VectorShuffle CompositeConstruct CompositeExtract "
    "CompositeInsert CopyObject Transpose",
    86: "SampledImage ImageSampleImplicitLod ImageSampleExplicitLod ImageSampleDrefImplicitLod "
    "ImageSampleDrefExplicitLod ImageSampleProjImplicitLod ImageSampleProjExplicitLod "
    "ImageSampleProjDrefImplicitLod ImageSampleProjDrefExplicitLod ImageFetch ImageGather ImageDrefGather "
    "ImageRead ImageWrite Image ImageQueryFormat ImageQueryOrder ImageQuerySizeLod ImageQuerySize "
    "ImageQueryLod ImageQueryLevels ImageQuerySamples",
    109: "ConvertFToU ConvertFToS ConvertSToF ConvertUToF UConvert SConvert FConvert QuantizeToF16 ConvertPtrToU "
    "SatConvertSToU SatConvertUToS ConvertUToPtr PtrCastToGeneric GenericCastToPtr GenericCastToPtrExplicit "
    "Bitcast",
    126: "SNegate FNegate IAdd FAdd ISub FSub IMul FMul UDiv SDiv FDiv UMod SRem SMod FRem FMod VectorTimesScalar "
    "MatrixTimesScalar VectorTimesMatrix MatrixTimesVector MatrixTimesMatrix OuterProduct Dot IAddCarry "
    "ISubBorrow UMulExtended SMulExtended",
    154: "Any All IsNan IsInf IsFinite IsNormal SignBitSet LessOrGreater Ordered Unordered LogicalEqual "
    "LogicalNotEqual LogicalOr LogicalAnd LogicalNot Select IEqual INotEqual UGreaterThan SGreaterThan "
    "UGreaterThanEqual SGreaterThanEqual ULessThan SLessThan ULessThanEqual SLessThanEqual FOrdEqual "
    "FUnordEqual FOrdNotEqual FUnordNotEqual FOrdLessThan FUnordLessThan FOrdGreaterThan FUnordGreaterThan "
    "FOrdLessThanEqual FUnordLessThanEqual FOrdGreaterThanEqual FUnordGreaterThanEqual",
    194: "ShiftRightLogical ShiftRightArithmetic ShiftLeftLogical BitwiseOr BitwiseXor BitwiseAnd Not "
    "BitFieldInsert BitFieldSExtract BitFieldUExtract BitReverse BitCount",
    207: "DPdx DPdy Fwidth DPdxFine DPdyFine FwidthFine DPdxCoarse DPdyCoarse FwidthCoarse",
    218: "EmitVertex EndPrimitive EmitStreamVertex EndStreamPrimitive",
    224: "ControlBarrier MemoryBarrier",
    227: "AtomicLoad AtomicStore AtomicExchange AtomicCompareExchange AtomicCompareExchangeWeak AtomicIIncrement "
    "AtomicIDecrement AtomicIAdd AtomicISub AtomicSMin AtomicUMin AtomicSMax AtomicUMax AtomicAnd AtomicOr "
    "AtomicXor",
    245: "Phi LoopMerge SelectionMerge Label Branch BranchConditional Switch Kill Return ReturnValue Unreachable "
    "LifetimeStart LifetimeStop",
    259: "GroupAsyncCopy GroupWaitEvents GroupAll GroupAny GroupBroadcast GroupIAdd GroupFAdd GroupFMin GroupUMin "
    "GroupSMin GroupFMax GroupUMax GroupSMax",
    274: "ReadPipe WritePipe ReservedReadPipe ReservedWritePipe ReserveReadPipePackets ReserveWritePipePackets "
    "CommitReadPipe CommitWritePipe IsValidReserveId GetNumPipePackets GetMaxPipePackets "
    "GroupReserveReadPipePackets GroupReserveWritePipePackets GroupCommitReadPipe GroupCommitWritePipe",
    291: "EnqueueMarker EnqueueKernel GetKernelNDrangeSubGroupCount GetKernelNDrangeMaxSubGroupSize "
    "GetKernelWorkGroupSize GetKernelPreferredWorkGroupSizeMultiple RetainEvent ReleaseEvent CreateUserEvent "
    "IsValidEvent SetUserEventStatus CaptureEventProfilingInfo GetDefaultQueue BuildNDRange "
    "ImageSparseSampleImplicitLod ImageSparseSampleExplicitLod ImageSparseSampleDrefImplicitLod "
    "ImageSparseSampleDrefExplicitLod ImageSparseSampleProjImplicitLod ImageSparseSampleProjExplicitLod "
    "ImageSparseSampleProjDrefImplicitLod ImageSparseSampleProjDrefExplicitLod ImageSparseFetch "
    "ImageSparseGather ImageSparseDrefGather ImageSparseTexelsResident NoLine AtomicFlagTestAndSet "
    "AtomicFlagClear ImageSparseRead SizeOf TypePipeStorage ConstantPipeStorage CreatePipeFromPipeStorage "
    "GetKernelLocalSizeForSubgroupCount GetKernelMaxNumSubgroups TypeNamedBarrier NamedBarrierInitialize "
    "MemoryNamedBarrier ModuleProcessed ExecutionModeId DecorateId GroupNonUniformElect GroupNonUniformAll "
    "GroupNonUniformAny GroupNonUniformAllEqual GroupNonUniformBroadcast GroupNonUniformBroadcastFirst "
    "GroupNonUniformBallot GroupNonUniformInverseBallot GroupNonUniformBallotBitExtract "
    "GroupNonUniformBallotBitCount GroupNonUniformBallotFindLSB GroupNonUniformBallotFindMSB "
    "GroupNonUniformShuffle GroupNonUniformShuffleXor GroupNonUniformShuffleUp GroupNonUniformShuffleDown "
    "GroupNonUniformIAdd GroupNonUniformFAdd GroupNonUniformIMul GroupNonUniformFMul GroupNonUniformSMin "
    "GroupNonUniformUMin GroupNonUniformFMin GroupNonUniformSMax GroupNonUniformUMax GroupNonUniformFMax "
    "GroupNonUniformBitwiseAnd GroupNonUniformBitwiseOr GroupNonUniformBitwiseXor GroupNonUniformLogicalAnd "
    "GroupNonUniformLogicalOr GroupNonUniformLogicalXor GroupNonUniformQuadBroadcast GroupNonUniformQuadSwap",
    400: "CopyLogical PtrEqual PtrNotEqual PtrDiff",
    4195: "BitcastExtractEXT",
    4416: "TerminateInvocation TypeUntypedPointerKHR",
    4421: "SubgroupBallotKHR SubgroupFirstInvocationKHR",
    4428: "SubgroupAllKHR SubgroupAnyKHR SubgroupAllEqualKHR GroupNonUniformRotateKHR SubgroupReadInvocationKHR "
    "ExtInstWithForwardRefsKHR",
    4450: "SDot UDot SUDot SDotAccSat UDotAccSat SUDotAccSat TypeCooperativeMatrixKHR CooperativeMatrixLoadKHR "
    "CooperativeMatrixStoreKHR CooperativeMatrixMulAddKHR CooperativeMatrixLengthKHR ConstantCompositeReplicateEXT "
    "SpecConstantCompositeReplicateEXT CompositeConstructReplicateEXT",
    5056: "ReadClockKHR",
    5293: "CooperativeMatrixConvertNV",
    5358: "TypeCooperativeMatrixNV CooperativeMatrixLoadNV CooperativeMatrixStoreNV CooperativeMatrixMulAddNV "
    "CooperativeMatrixLengthNV",
    5366: "CooperativeMatrixReduceNV CooperativeMatrixLoadTensorNV CooperativeMatrixStoreTensorNV "
    "CooperativeMatrixPerElementOpNV TypeTensorLayoutNV TypeTensorViewNV CreateTensorLayoutNV "
    "TensorLayoutSetDimensionNV TensorLayoutSetStrideNV TensorLayoutSliceNV TensorLayoutSetClampValueNV "
    "CreateTensorViewNV TensorViewSetDimensionNV TensorViewSetStrideNV",
    5382: "TensorViewSetClipNV",
    5384: "TensorLayoutSetBlockSizeNV",
    5390: "CooperativeMatrixTransposeNV",
    5571: "SubgroupShuffleINTEL SubgroupShuffleDownINTEL SubgroupShuffleUpINTEL SubgroupShuffleXorINTEL "
    "SubgroupBlockReadINTEL SubgroupBlockWriteINTEL",
    5614: "AtomicFMinEXT AtomicFMaxEXT",
    5630: "AssumeTrueKHR ExpectKHR DecorateString MemberDecorateString",
    6035: "AtomicFAddEXT",
    6916: "FDot2MixAcc32VALVE FDot2MixAcc16VALVE FDot4MixAcc32VALVE",
}
NAMES = {first + step: name for first, run in _RUNS.items() for step, name in enumerate(run.split())}
