// Which of the program's CUDA calls matter, and how to read their parameters.
#include "hook.h"

#include <fnmatch.h>
#include <stddef.h>
#include <string.h>

#define NODE_IN(call) offsetof(call##_params, nodeParams)

// The first pattern that a call's name matches gives its kind. Any of them can bring a fault.
static const struct { const char* pattern; Kind kind; unsigned char node_at; } KINDS[] = {
    {"cuLaunchKernelEx*", LAUNCH_EX}, {"cuLaunchKernel*", LAUNCH}, {"*MultiDevice*", IGNORED},
    {"cuLaunchCooperativeKernel*", COOPERATIVE}, {"cuGraphLaunch*", GRAPH},
    {"cudaLaunchKernelExC*", RUNTIME_LAUNCH_EX}, {"*cudaLaunchKernel*", RUNTIME_LAUNCH},
    {"cudaLaunchCooperativeKernel*", RUNTIME_LAUNCH},
    {"cuGraphAddKernelNode", KERNEL_NODE_V1, NODE_IN(cuGraphAddKernelNode)},
    {"cuGraphKernelNodeSetParams", KERNEL_NODE_V1, NODE_IN(cuGraphKernelNodeSetParams)},
    {"cuGraphExecKernelNodeSetParams", KERNEL_NODE_V1, NODE_IN(cuGraphExecKernelNodeSetParams)},
    {"cuGraphAddKernelNode_v2", KERNEL_NODE, NODE_IN(cuGraphAddKernelNode_v2)},
    {"cuGraphKernelNodeSetParams_v2", KERNEL_NODE, NODE_IN(cuGraphKernelNodeSetParams_v2)},
    {"cuGraphExecKernelNodeSetParams_v2", KERNEL_NODE, NODE_IN(cuGraphExecKernelNodeSetParams_v2)},
    {"cuGraphAddNode", ANY_NODE, NODE_IN(cuGraphAddNode)},
    {"cuGraphAddNode_v[23]", ANY_NODE, NODE_IN(cuGraphAddNode_v2)},
    {"cuGraphNodeSetParams", ANY_NODE, NODE_IN(cuGraphNodeSetParams)},
    {"cuGraphNodeSetParams_v2", ANY_NODE, NODE_IN(cuGraphNodeSetParams)},
    {"cuGraphExecNodeSetParams", ANY_NODE, NODE_IN(cuGraphExecNodeSetParams)},
    {"cuGraphInstantiate*", INSTANTIATE}, {"cuGraphExecUpdate*", UPDATE_GRAPH},
    {"cuGraphExecDestroy", DESTROY_GRAPH}, {"cuStreamDestroy*", DESTROY_STREAM},
    {"cuStreamBeginCapture*", BEGIN_CAPTURE}, {"cuStreamEndCapture*", END_CAPTURE},
    {"cuWaitExternalSemaphoresAsync*", SEMAPHORE_WAIT}, {"cuStreamBatchMemOp*", STREAM_WAIT},
    {"cuGraphExecChildGraphNodeSetParams", REPLACE_CHILD_GRAPH},
    {"cuStreamWait*", STREAM_WAIT}, {"cuLaunchHostFunc*", STREAM_WAIT},
    {"cuStreamAddCallback*", STREAM_WAIT}, {"cu[CSE]*Synchronize*", HOST_WAIT},
    {"cuMemcpyDtoH_v2*", HOST_WAIT}, {"cuMemcpy", HOST_WAIT}, {"cuMemcpy_ptds", HOST_WAIT},
    {"cuStreamQuery*", HOST_WAIT}, {"cuEventQuery", HOST_WAIT}, {"cuEventRecord*", OTHER},
    {"cuDevicePrimaryCtxReset*", RESET}, {"cuCtxDestroy*", RESET}, {"cuCtxSetLimit", SET_LIMIT},
    {"cuLibraryLoadData", LOAD},
    {"cuLibraryGetModule", OLD_LOOKUP}, {"cuLibraryGetKernel", NEEDED}, {"cuLibraryLoad*", NEEDED},
    {"cuDevicePrimaryCtxRetain", NEEDED}, {"cuCtxCreate*", NEEDED},
    {"cuMemAllocPitch*", NEEDED}, {"cuMemHostAlloc", NEEDED}, {"cuMemAllocHost*", NEEDED},
    {"cuMemCreate", NEEDED}, {"cuMemAlloc", IGNORED},
    {"cuMemAlloc*", ALLOCATE},  // the size is the second parameter of each
    {"cuFuncSetAttribute", NEEDED}, {"cuKernelSetAttribute", NEEDED}, {"cuModuleLoad*", NEEDED},
    {"cuMemcpy[23]D_v2*", HOST_WAIT}, {"cuMemcpy2DUnaligned_v2*", HOST_WAIT}, {"cuMemcpy*", OTHER},
    {"cuMemFree*", OTHER},
};

Api api_named(const char* name) {
    for (size_t at = 0; at < sizeof KINDS / sizeof *KINDS; ++at) {
        if (!fnmatch(KINDS[at].pattern, name, 0))
            return (Api){KINDS[at].kind, KINDS[at].node_at, !fnmatch("*_pt[sd][zs]*", name, 0)};
    }
    return (Api){IGNORED};
}

CUstream stream_of(CUstream handle, Api api) {
    return handle ? handle : api.per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

bool is_for_device_launch(const CUpti_CallbackData* call) {
    const cuGraphInstantiateWithFlags_params* with_flags = call->functionParams;
    const cuGraphInstantiateWithParams_params* with_params = call->functionParams;
    uint64_t flags = strstr(call->functionName, "WithFlags") ? with_flags->flags : 0;
    if (strstr(call->functionName, "WithParams") && with_params->instantiateParams)
        flags = with_params->instantiateParams->flags;
    return flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH;
}

#define GEOMETRY(p) {.grid = {p->gridDimX, p->gridDimY, p->gridDimZ}, \
                     .block = {p->blockDimX, p->blockDimY, p->blockDimZ}, .shared = p->sharedMemBytes}
#define RUNTIME_GEOMETRY(p, bytes) {.grid = {p->gridDim.x, p->gridDim.y, p->gridDim.z}, \
                     .block = {p->blockDim.x, p->blockDim.y, p->blockDim.z}, .shared = p->bytes}
#define PLACE(handle) data->context, stream_of(handle, api)

Launch launch_of(Api api, const CUpti_CallbackData* data) {
    const void* parameters = data->functionParams;
    if (!parameters) return (Launch){0};
    if (api.kind == LAUNCH || api.kind == COOPERATIVE) {  // their parameters start alike
        const cuLaunchKernel_params* call = parameters;
        Launch launch = {call->f, PLACE(call->hStream), GEOMETRY(call)};
        launch.shape.cooperative = api.kind == COOPERATIVE;
        return launch;
    }
    if (api.kind == GRAPH) {
        const cuGraphLaunch_params* call = parameters;
        return (Launch){call->hGraph, PLACE(call->hStream)};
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
    Launch launch = {call->f, PLACE(config->hStream), GEOMETRY(config)};
    for (unsigned at = 0; config->attrs && at < config->numAttrs; ++at) {
        const CUlaunchAttribute* each = &config->attrs[at];
        if (each->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
            launch.shape.cooperative = each->value.cooperative != 0;
        if (each->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
            memcpy(launch.shape.cluster, &each->value.clusterDim, sizeof launch.shape.cluster);
    }
    return launch;
}

bool read_kernel_node(Api api, const CUpti_CallbackData* call, Launch* launch) {
    const void* given = *(const void* const*)((const char*)call->functionParams + api.node_at);
    const CUgraphNodeParams* any = api.kind == ANY_NODE ? given : NULL;
    if (!given || (any && any->type != CU_GRAPH_NODE_TYPE_KERNEL)) return false;
    const CUDA_KERNEL_NODE_PARAMS_v2* node = any ? (const void*)&any->kernel : given;  // alike
    bool has_kern = api.kind != KERNEL_NODE_V1;  // CUDA 11's parameters end before it
    *launch = (Launch){node->func || !has_kern ? (void*)node->func : node->kern, .shape = GEOMETRY(node)};
    return true;
}
