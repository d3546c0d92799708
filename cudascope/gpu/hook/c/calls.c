// Which of the program's CUDA calls matter, and how to read their parameters.
#include "hook.h"

#include <fnmatch.h>
#include <stddef.h>
#include <string.h>

#define NODE_IN(call) .node_at = offsetof(call##_params, nodeParams) / 8 + 1

// The first pattern that matches a call's name gives its kind. Any call that is not IGNORED is also
// checked for a fault's error code.
// clang-format off
static const struct { const char* pattern; Api api; } APIS[] = {
    {"*MultiDevice*", {.kind = IGNORED}},
    {"cuLaunchKernelEx*", {.kind = LAUNCH_EX}},
    {"cuLaunchKernel*", {.kind = LAUNCH}},
    {"cuLaunchCooperativeKernel*", {.kind = COOPERATIVE}},
    {"cuGraphLaunch*", {.kind = GRAPH}},
    {"cudaLaunchKernelExC*", {.kind = RUNTIME_LAUNCH_EX}},
    {"*cudaLaunchKernel*", {.kind = RUNTIME_LAUNCH}},
    {"cudaLaunchCooperativeKernel*", {.kind = RUNTIME_LAUNCH}},

    {"cuMemcpyAsync*", {COPY, .stream_at = 4, .count_at = 3}},
    {"cuMemcpy[DH]to[DH]Async_v2*", {COPY, .stream_at = 4, .count_at = 3}},
    {"cuMemcpy[AH]to[AH]Async_v2*", {COPY, .stream_at = 5, .count_at = 4}},
    {"cuMemcpyWithAttributesAsync*", {COPY, .stream_at = 5, .count_at = 3}},
    {"cuMemcpyPeerAsync*", {COPY, .stream_at = 6, .count_at = 5}},
    {"cuMemcpyBatchAsync_v2*", {COPY, .stream_at = 8}},
    {"cuMemcpyBatchAsync*", {COPY, .stream_at = 9}},
    {"cuMemcpy3DBatchAsync_v2*", {COPY, .stream_at = 4}},
    {"cuMemcpy3DBatchAsync*", {COPY, .stream_at = 5}},
    {"cuMemcpy3DWithAttributesAsync*", {COPY, .stream_at = 3}},
    {"cuMemcpy[23]DAsync_v2*", {COPY, .stream_at = 2}},
    {"cuMemcpy3DPeerAsync*", {COPY, .stream_at = 2}},
    {"cuMemBatchDecompressAsync*", {COPY, .stream_at = 5}},
    {"cuMemcpy*Async*", {.kind = IGNORED}},  // the forms with 32-bit addresses
    {"cuMemcpy", {COPY, .count_at = 3}},
    {"cuMemcpy_ptds", {COPY, .count_at = 3}},
    {"cuMemcpy[DH]to[DH]_v2*", {COPY, .count_at = 3}},
    {"cuMemcpyPeer*", {COPY, .count_at = 5}},
    {"cuMemcpy*", {.kind = COPY}},
    {"cuMemsetD2D*Async*", {MEMSET, .stream_at = 6}},
    {"cuMemsetD2D*_v2*", {.kind = MEMSET}},
    {"cuMemset*Async*", {MEMSET, .stream_at = 4, .count_at = 3}},
    {"cuMemset*_v2*", {MEMSET, .count_at = 3}},

    {"cuStreamWaitEvent*", {EVENT_WAIT, .stream_at = 1}},
    {"cuStreamWaitValue*", {OTHER_WAIT, .stream_at = 1}},
    {"cuStreamBatchMemOp*", {OTHER_WAIT, .stream_at = 1}},
    {"cuStreamAddCallback*", {OTHER_WAIT, .stream_at = 1}},
    {"cuLaunchHostFunc*", {OTHER_WAIT, .stream_at = 1}},
    {"cuWaitExternalSemaphoresAsync*", {OTHER_WAIT, .stream_at = 4}},
    {"cuEventRecord*", {RECORD, .stream_at = 2}},
    {"cu*CtxRecordEvent", {.kind = RECORD_CONTEXT}},
    {"cuStreamSynchronize*", {AWAIT_STREAM, .stream_at = 1}},
    {"cuStreamQuery*", {AWAIT_STREAM, .stream_at = 1}},
    {"cuEventSynchronize", {.kind = AWAIT_EVENT}},
    {"cuEventQuery", {.kind = AWAIT_EVENT}},
    {"cuCtxSynchronize*", {.kind = AWAIT_CONTEXT}},

    {"cuGraphAddKernelNode", {KERNEL_NODE_V1, NODE_IN(cuGraphAddKernelNode)}},
    {"cuGraphKernelNodeSetParams", {KERNEL_NODE_V1, NODE_IN(cuGraphKernelNodeSetParams)}},
    {"cuGraphExecKernelNodeSetParams", {KERNEL_NODE_V1, NODE_IN(cuGraphExecKernelNodeSetParams)}},
    {"cuGraphAddKernelNode_v2", {KERNEL_NODE, NODE_IN(cuGraphAddKernelNode_v2)}},
    {"cuGraphKernelNodeSetParams_v2", {KERNEL_NODE, NODE_IN(cuGraphKernelNodeSetParams_v2)}},
    {"cuGraphExecKernelNodeSetParams_v2", {KERNEL_NODE, NODE_IN(cuGraphExecKernelNodeSetParams_v2)}},
    {"cuGraphAddNode", {ANY_NODE, NODE_IN(cuGraphAddNode)}},
    {"cuGraphAddNode_v[23]", {ANY_NODE, NODE_IN(cuGraphAddNode_v2)}},
    {"cuGraphNodeSetParams", {ANY_NODE, NODE_IN(cuGraphNodeSetParams)}},
    {"cuGraphNodeSetParams_v2", {ANY_NODE, NODE_IN(cuGraphNodeSetParams)}},
    {"cuGraphExecNodeSetParams", {ANY_NODE, NODE_IN(cuGraphExecNodeSetParams)}},
    {"cuGraphInstantiate*", {.kind = INSTANTIATE}},
    {"cuGraphExecUpdate*", {.kind = UPDATE_GRAPH}},
    {"cuGraphExecChildGraphNodeSetParams", {.kind = REPLACE_CHILD_GRAPH}},
    {"cuGraphExecDestroy", {.kind = DESTROY_GRAPH}},
    {"cuStreamBegin*[Cc]apture*", {BEGIN_CAPTURE, .stream_at = 1}},
    {"cuStreamEndCapture*", {END_CAPTURE, .stream_at = 1}},

    {"cuStreamDestroy*", {.kind = DESTROY_STREAM}},
    {"cuEventDestroy*", {.kind = DESTROY_EVENT}},
    {"cuDevicePrimaryCtxReset*", {.kind = RESET}},
    {"cuCtxDestroy*", {.kind = RESET}},
    {"cuDevicePrimaryCtxRelease*", {.kind = RELEASE_CONTEXT}},
    {"cuGreenCtxDestroy", {.kind = RELEASE_CONTEXT}},
    {"cuCtxDetach", {.kind = RELEASE_CONTEXT}},
    {"cuCtxSetLimit", {.kind = SET_LIMIT}},
    {"cuLibraryLoadData", {.kind = LOAD}},
    {"cuLibraryGetModule", {.kind = OLD_LOOKUP}},
    {"cuLibraryGetKernel", {.kind = NEEDED}},
    {"cuLibraryLoad*", {.kind = NEEDED}},
    {"cuModuleLoad*", {.kind = NEEDED}},
    {"cuFuncSetAttribute", {.kind = NEEDED}},
    {"cuKernelSetAttribute", {.kind = NEEDED}},
    {"cuDevicePrimaryCtxRetain", {.kind = NEEDED}},
    {"cuCtxCreate*", {.kind = NEEDED}},
    {"cuMemCreate", {.kind = NEEDED}},
    {"cuMemAllocPitch_v2", {NEEDED, .memory = "device"}},
    {"cuMemHostAlloc", {NEEDED, .count_at = 2, .memory = "pinned"}},
    {"cuMemAllocHost_v2", {NEEDED, .count_at = 2, .memory = "pinned"}},
    {"cuMemAllocManaged", {ALLOCATE, .count_at = 2, .memory = "managed"}},
    {"cuMemAlloc_v2", {ALLOCATE, .count_at = 2, .memory = "device"}},
    {"cuMemAlloc*Async*", {ALLOCATE, .count_at = 2, .memory = "device"}},
    {"cuMemMap", {MAP, .count_at = 2, .memory = "device"}},
    {"cuMemHostRegister*", {MAP, .count_at = 2, .memory = "pinned"}},
    {"cuTexObjectCreate*", {.kind = TEXTURE}},
    {"cuSurfObjectCreate*", {.kind = TEXTURE}},
    {"cuIpcOpenMemHandle*", {.kind = IMPORT}},
    {"cuMemPoolImportPointer", {.kind = IMPORT}},
    {"cuGraphAddMemAllocNode", {.kind = IMPORT}},
    {"cuExternalMemoryGetMappedBuffer", {.kind = IMPORT}},
    {"cuGraphicsResourceGetMappedPointer*", {.kind = IMPORT}},

    // These do not wait for the work that uses the memory.
    {"cuMemFreeAsync*", {.kind = RELEASE_AT_ONCE}},
    {"cuMemUnmap", {RELEASE_AT_ONCE, .count_at = 2}},
    {"cuMemSetAccess", {.kind = RELEASE_AT_ONCE}},
    {"cuMemPoolSetAccess", {.kind = RELEASE_AT_ONCE}},
    {"cuMemFree*", {.kind = FREE}},
    {"cuMemHostUnregister", {.kind = FREE}},
    {"cuIpcCloseMemHandle", {.kind = FREE}},
    {"cu*ArrayDestroy", {.kind = FREE}},
};
// clang-format on

// How to treat the call with this name, as CUPTI spells it.
Api api_named(const char* name) {
    for (size_t at = 0; at < LENGTH(APIS); ++at) {
        if (fnmatch(APIS[at].pattern, name, 0)) continue;
        Api api = APIS[at].api;
        api.per_thread = !fnmatch("*_pt[sd][zs]*", name, 0);
        api.element_bytes = strstr(name, "D32") ? 4 : strstr(name, "D16") ? 2 : 1;
        return api;
    }
    return (Api){.kind = IGNORED};
}

// The call's parameter at a position counted from 1, or 0 for position 0.
static uintptr_t word_at(const CUpti_CallbackData* call, int at) {
    return at ? ((const uintptr_t*)call->functionParams)[at - 1] : 0;
}

// Turns a NULL stream into the special handle of the default stream that this call means.
static CUstream named_stream(CUstream handle, Api api) {
    return handle ? handle : api.per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

// The stream that a call uses. NULL for a launch whose configuration is missing.
CUstream stream_of(Api api, const CUpti_CallbackData* call) {
    if (api.kind <= GRAPH) return launch_of(api, call).stream;
    return named_stream((CUstream)word_at(call, api.stream_at), api);
}

// The bytes that a call copies, sets, allocates or unmaps, or 0 if no single parameter gives that.
uint64_t bytes_of(Api api, const CUpti_CallbackData* call) {
    return word_at(call, api.count_at) * api.element_bytes;
}

// Records the memory that a call has allocated or mapped.
void note_allocation(Api api, const CUpti_CallbackData* call) {
    const cuMemAllocPitch_v2_params* pitched = call->functionParams;
    uint64_t size = api.count_at ? bytes_of(api, call) : *pitched->pPitch * pitched->Height;
    uint64_t start = api.kind == MAP ? word_at(call, 1) : *(uint64_t*)word_at(call, 1);
    bool outlives_contexts = !fnmatch("*Async*", call->functionName, 0) || api.kind == MAP;
    memory_allocated((Allocation){start, size, api.memory, outlives_contexts ? NULL : call->context,
                                  .is_mapping = !strcmp(call->functionName, "cuMemMap")});
}

// Whether a graph is being instantiated for launch from the device. Such a graph can't have marks.
bool is_for_device_launch(const CUpti_CallbackData* call) {
    const cuGraphInstantiateWithFlags_params* with_flags = call->functionParams;
    const cuGraphInstantiateWithParams_params* with_params = call->functionParams;
    uint64_t flags = strstr(call->functionName, "WithFlags") ? with_flags->flags : 0;
    if (strstr(call->functionName, "WithParams") && with_params->instantiateParams)
        flags = with_params->instantiateParams->flags;
    return flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH;
}

#define GEOMETRY(p)                                       \
    {.grid = {p->gridDimX, p->gridDimY, p->gridDimZ},     \
     .block = {p->blockDimX, p->blockDimY, p->blockDimZ}, \
     .shared = p->sharedMemBytes}
#define RUNTIME_GEOMETRY(p, bytes)                           \
    {.grid = {p->gridDim.x, p->gridDim.y, p->gridDim.z},     \
     .block = {p->blockDim.x, p->blockDim.y, p->blockDim.z}, \
     .shared = p->bytes}

// Reads the parameters of any call that launches a kernel or a graph. For a call to the runtime,
// only the shape is filled in.
Launch launch_of(Api api, const CUpti_CallbackData* data) {
    const void* parameters = data->functionParams;
    if (!parameters) return (Launch){0};
    if (api.kind == LAUNCH || api.kind == COOPERATIVE) {  // their parameters start alike
        const cuLaunchKernel_params* call = parameters;
        Launch launch = {call->f, named_stream(call->hStream, api), .shape = GEOMETRY(call)};
        launch.shape.cooperative = api.kind == COOPERATIVE;
        launch.arguments = call->kernelParams;
        if (api.kind == LAUNCH) launch.extra = call->extra;
        return launch;
    }
    if (api.kind == GRAPH) {
        const cuGraphLaunch_params* call = parameters;
        return (Launch){call->hGraph, .stream = named_stream(call->hStream, api)};
    }
    if (api.kind == RUNTIME_LAUNCH) {
        const cudaLaunchKernel_v7000_params* call = parameters;
        return (Launch){.shape = RUNTIME_GEOMETRY(call, sharedMem)};
    }
    if (api.kind == RUNTIME_LAUNCH_EX) {
        const cudaLaunchConfig_t* config = ((cudaLaunchKernelExC_v11060_params*)parameters)->config;
        return config ? (Launch){.shape = RUNTIME_GEOMETRY(config, dynamicSmemBytes)} : (Launch){0};
    }
    const cuLaunchKernelEx_params* call = parameters;
    const CUlaunchConfig* config = call->config;
    if (!config) return (Launch){0};
    Launch launch = {call->f, named_stream(config->hStream, api), .shape = GEOMETRY(config)};
    launch.arguments = call->kernelParams, launch.extra = call->extra;
    for (unsigned at = 0; config->attrs && at < config->numAttrs; ++at) {
        const CUlaunchAttribute* each = &config->attrs[at];
        if (each->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
            launch.shape.cooperative = each->value.cooperative != 0;
        if (each->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
            memcpy(launch.shape.cluster, &each->value.clusterDim, sizeof launch.shape.cluster);
        if (each->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
            launch.starts_early = each->value.programmaticStreamSerializationAllowed != 0;
        if (each->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT)
            launch.events[0] = each->value.programmaticEvent.event;
        if (each->id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT)
            launch.events[1] = each->value.launchCompletionEvent.event;
    }
    return launch;
}

// Reads the node that a call adds to a graph or changes. Returns false if it is not a kernel.
bool read_kernel_node(Api api, const CUpti_CallbackData* call, Launch* launch) {
    const void* given = (const void*)word_at(call, api.node_at);
    const CUgraphNodeParams* any = api.kind == ANY_NODE ? given : NULL;
    if (!given || (any && any->type != CU_GRAPH_NODE_TYPE_KERNEL)) return false;
    // The two structs have the same layout.
    const CUDA_KERNEL_NODE_PARAMS_v2* node = any ? (const void*)&any->kernel : given;
    bool has_kern = api.kind != KERNEL_NODE_V1;  // CUDA 11's struct has no `kern` field
    *launch =
        (Launch){node->func || !has_kern ? (void*)node->func : node->kern, .shape = GEOMETRY(node)};
    return true;
}
