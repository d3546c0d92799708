// A CUDA program that does as its arguments say, one command each. S is a stream's label, of which
// 0 is the current context's legacy stream, and E is an event's.
//
// The host:
//   device D, reset D        makes the device's primary context current, or destroys it
//   stream S [blocking]      creates a stream; `destroy S` destroys it
//   launch S KERNEL [HOW]    HOW is `early` for a programmatic dependent launch, or `too-wide`
//   copy S [bad], memset S   each of 4,096 bytes; `free S` releases memory
//   free-null, access F, pool-access F   F is the new access: 0 for none, 3 to read and write
//   record S E, wait S E     an event
//   sync [S], sync-event E   waits, so that the GPU runs all that they wait for
//   capture S [CALL]         begins one; `end-capture S` instantiates it, and `graph S` launches it
//   limit NUMBER VALUE, load, getenv NAME
//   subscribe, unsubscribe, finalize    a profiler that prints each launch
//   threads COUNT ROUNDS S   keeps that many threads busy, each in S and in a stream of its own
// The GPU:
//   finish S                 ends the work that the stream is running
//   fault                    in the current context
//   abandon-capture S
// Time:
//   poll S                   waits until the hook has been round all streams; S must be busy
//   sleep MILLISECONDS
#include "fake.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BYTES = 4096, ADDRESS = 0x1000, MOST_THREADS = 16 };

static CUstream labelled[STREAMS];
static CUevent events[STREAMS];
static CUcontext context;
static CUgraphExec executable;
static CUpti_SubscriberHandle profiler;

static CUresult launch(CUstream stream, const char* kernel, const char* how) {
    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    early.value.programmaticStreamSerializationAllowed = !strcmp(how, "early");
    unsigned threads = strcmp(how, "too-wide") ? 32 : 2048;
    CUlaunchConfig config = {1, 1, 1, threads, 1, 1, 0, stream, &early, 1};
    return cuLaunchKernelEx(&config, (CUfunction)kernel, NULL, NULL);
}

static int use_device(CUdevice device) {
    return cuDevicePrimaryCtxRetain(&context, device) ?: cuCtxSetCurrent(context);
}

static int record(CUevent* event, CUstream stream) {
    if (!*event) cuEventCreate(event, CU_EVENT_DEFAULT);
    return cuEventRecord(*event, stream);
}

static int end_capture(CUstream stream) {
    CUgraph graph;
    return cuStreamEndCapture(stream, &graph) ?: cuGraphInstantiateWithFlags(&executable, graph, 0);
}

static int load(void) {
    static const uint32_t FATBIN[4] = {0xBA55ED50, 16 << 16 | 1};  // a header, and no code
    static const struct {
        int magic, version;
        const void *fatbin, *linked_from;
    } WRAPPER = {WRAPPER_MAGIC, 1, FATBIN};
    CUlibrary library;
    return cuLibraryLoadData(&library, &WRAPPER, NULL, NULL, 0, NULL, NULL, 0);
}

static void profile(void* data, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                    const void* given) {
    const CUpti_CallbackData* call = given;
    printf("%s: %s %s\n", (char*)data, call->callbackSite == CUPTI_API_ENTER ? "enter" : "exit",
           call->symbolName ?: call->functionName);
}

// It asks for queries too, of which only the hook makes any.
static int subscribe(void) {
    CUpti_CallbackDomain calls = CUPTI_CB_DOMAIN_DRIVER_API;
    return cuptiSubscribe(&profiler, profile, "profiler")
        ?: cuptiEnableCallback(1, profiler, calls, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx)
        ?: cuptiEnableCallback(1, profiler, calls, CUPTI_DRIVER_TRACE_CBID_cuStreamQuery);
}

// Of three queries of one stream, the last two have a whole round between them.
static int await_a_round(CUstream stream) {
    unsigned before = fake_queries_of(stream);
    for (int waited = 0; fake_queries_of(stream) < before + 3; ++waited) {
        if (waited == 10000) misuse("the hook has stopped querying");
        usleep(1000);
    }
    return 0;
}

typedef struct {
    int rounds;
    CUstream shared;
} Load;

static void* keep_busy(void* given) {
    const Load* load = given;
    cuCtxSetCurrent(context);
    CUstream own = fake_stream(-1, false);
    CUevent event = NULL;
    for (int round = 1; round <= load->rounds; ++round) {
        launch(own, "own", "");
        record(&event, own);
        cuStreamWaitEvent(load->shared, event, 0);
        launch(load->shared, "shared", "");
        cuMemsetD32Async(ADDRESS, 0, BYTES / 4, own);
        cuMemcpyDtoDAsync(round % 10 ? ADDRESS : 0, ADDRESS, BYTES, own);
        if (round % 25 == 0) launch(own, "refused", "too-wide");
        if (round % 20 == 0) cuStreamSynchronize(own);
    }
    cuStreamSynchronize(own);
    cuStreamDestroy(own);
    return NULL;
}

static int run_threads(int count, Load load) {
    pthread_t threads[MOST_THREADS];
    for (int at = 0; at < count; ++at) pthread_create(&threads[at], NULL, keep_busy, &load);
    for (int at = 0; at < count; ++at) pthread_join(threads[at], NULL);
    return 0;
}

// Returns the call's error code.
static int obey(char* words[4]) {
#define IS(command) !strcmp(words[0], command)
    int first = atoi(words[1]), second = atoi(words[2]);
    CUstream stream = first < STREAMS ? labelled[first] : NULL;
    if (IS("device")) return use_device(first);
    if (IS("reset")) return cuDevicePrimaryCtxReset(first);
    if (IS("stream")) return !(labelled[first] = fake_stream(first, *words[2]));
    if (IS("destroy")) return cuStreamDestroy(stream);
    if (IS("launch")) return launch(stream, words[2], words[3]);
    if (IS("copy")) return cuMemcpyDtoDAsync(*words[2] ? 0 : ADDRESS, ADDRESS, BYTES, stream);
    if (IS("memset")) return cuMemsetD32Async(ADDRESS, 0, BYTES / 4, stream);
    if (IS("free")) return cuMemFreeAsync(ADDRESS, stream);
    if (IS("free-null")) return cuMemFree(0);
    if (IS("access")) return cuMemSetAccess(ADDRESS, BYTES, &(CUmemAccessDesc){.flags = first}, 1);
    if (IS("pool-access")) return cuMemPoolSetAccess(NULL, &(CUmemAccessDesc){.flags = first}, 1);
    if (IS("record")) return record(&events[second], stream);
    if (IS("wait")) return cuStreamWaitEvent(stream, events[second], 0);
    if (IS("sync")) return *words[1] ? cuStreamSynchronize(stream) : cuCtxSynchronize();
    if (IS("sync-event")) return cuEventSynchronize(events[first]);
    if (IS("capture"))
        return fake_begin_capture(*words[2] ? words[2] : "cuStreamBeginCapture_v2", stream);
    if (IS("end-capture")) return end_capture(stream);
    if (IS("graph")) return cuGraphLaunch(executable, stream);
    if (IS("limit")) return cuCtxSetLimit(first, second);
    if (IS("load")) return load();
    if (IS("subscribe")) return subscribe();
    if (IS("unsubscribe")) return cuptiUnsubscribe(profiler);
    if (IS("finalize")) return cuptiFinalize();
    if (IS("threads")) return run_threads(first, (Load){second, labelled[atoi(words[3])]});
    if (IS("poll")) return await_a_round(stream);
    if (IS("sleep")) return usleep(first * 1000);

    if (IS("getenv")) printf("%s: %s\n", words[1], getenv(words[1]) ?: "unset");
    else if (IS("finish")) fake_finish(stream);
    else if (IS("fault")) fake_fault();
    else if (IS("abandon-capture")) fake_abandon_capture(stream);
    else misuse("an unknown command");
    return 0;
}

int main(int count, char** commands) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    cuInit(0);
    for (int at = 1; at < count; ++at) {
        char *words[4], *rest = commands[at];
        for (int word = 0; word < 4; ++word) words[word] = strsep(&rest, " ") ?: "";
        int code = obey(words);
        if (code) printf("failed: %s %d\n", words[0], code);
    }
    return 0;
}
