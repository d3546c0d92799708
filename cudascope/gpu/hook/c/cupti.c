// Holds the process's one CUPTI subscription, and shares it with the program's own profiler.
#include "hook.h"

#include <dlfcn.h>

enum { DOMAINS = 16 };

struct Cupti cupti;
static CUpti_SubscriberHandle subscriber;
static Listener* hook;
static void (*make_way)(void);
static _Atomic bool hook_hears[DOMAINS][MOST_CALLBACKS], profiler_hears[DOMAINS][MOST_CALLBACKS];
static _Atomic(CUpti_CallbackFunc) profiler;
static void* _Atomic profiler_data;
static _Atomic bool profiler_is_subscribed;

// Passes each of CUPTI's callbacks to the hook and to the program's profiler, if they asked for it.
static void CUPTIAPI dispatch(void* unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                              const void* data) {
    (void)unused;
    if ((unsigned)domain >= DOMAINS || id >= MOST_CALLBACKS) return;
    bool is_a_call = domain == CUPTI_CB_DOMAIN_DRIVER_API || domain == CUPTI_CB_DOMAIN_RUNTIME_API;
    bool nested = inside;
    if (nested && is_a_call) return;  // one of the hook's own
    // The hook runs first on entry and last on return, so the profiler sees only the call itself.
    bool is_return = is_a_call && ((const CUpti_CallbackData*)data)->callbackSite == CUPTI_API_EXIT;
    CUpti_CallbackFunc other = profiler_hears[domain][id] ? profiler : NULL;
    inside = true;
    if (other && is_return) other(profiler_data, domain, id, data);
    if (hook_hears[domain][id]) hook(domain, id, data);
    if (other && !is_return) other(profiler_data, domain, id, data);
    inside = nested;
}

void listen_to(CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    hook_hears[domain][id] = true;
    cupti.cuptiEnableCallback(1, subscriber, domain, id);
}

// The program gets these in place of CUPTI's own functions.

static CUptiResult shared_subscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback,
                                    void* data) {
    if (!handle) return CUPTI_ERROR_INVALID_PARAMETER;
    if (atomic_exchange(&profiler_is_subscribed, true))
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    make_way();
    profiler_data = data;
    profiler = callback;
    *handle = subscriber;
    return CUPTI_SUCCESS;
}

static CUptiResult shared_enable_callback(uint32_t enable, CUpti_SubscriberHandle handle,
                                          CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    if ((unsigned)domain >= DOMAINS || id >= MOST_CALLBACKS) return CUPTI_ERROR_INVALID_PARAMETER;
    CUptiResult result =
        cupti.cuptiEnableCallback(enable || hook_hears[domain][id], handle, domain, id);
    if (!result) profiler_hears[domain][id] = enable;
    return result;
}

static CUptiResult shared_enable_domain(uint32_t enable, CUpti_SubscriberHandle handle,
                                        CUpti_CallbackDomain domain) {
    CUptiResult result = CUPTI_ERROR_INVALID_PARAMETER;
    for (CUpti_CallbackId id = 1; id < MOST_CALLBACKS; ++id)
        if (!shared_enable_callback(enable, handle, domain, id)) result = CUPTI_SUCCESS;
    return result;
}

static CUptiResult shared_enable_all_domains(uint32_t enable, CUpti_SubscriberHandle handle) {
    CUptiResult result = CUPTI_ERROR_INVALID_PARAMETER;
    for (int domain = 1; domain < CUPTI_CB_DOMAIN_SIZE; ++domain)
        if (!shared_enable_domain(enable, handle, domain)) result = CUPTI_SUCCESS;
    return result;
}

static CUptiResult shared_callback_state(uint32_t* enabled, CUpti_SubscriberHandle handle,
                                         CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    if (!enabled || handle != subscriber || (unsigned)domain >= DOMAINS || id >= MOST_CALLBACKS)
        return CUPTI_ERROR_INVALID_PARAMETER;
    *enabled = profiler_hears[domain][id];
    return CUPTI_SUCCESS;
}

static CUptiResult shared_unsubscribe(CUpti_SubscriberHandle handle) {
    if (handle != subscriber || !profiler_is_subscribed) return CUPTI_ERROR_INVALID_PARAMETER;
    profiler = NULL;
    for (int domain = 0; domain < DOMAINS; ++domain) {
        for (CUpti_CallbackId id = 0; id < MOST_CALLBACKS; ++id)
            if (profiler_hears[domain][id]) shared_enable_callback(0, handle, domain, id);
    }
    profiler_is_subscribed = false;
    return CUPTI_SUCCESS;
}

static CUptiResult shared_register_buffers(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
    make_way();
    return cupti.cuptiActivityRegisterCallbacks(request, complete);
}

// Ends what the profiler started, and leaves CUPTI running for the hook.
static CUptiResult shared_finalize(void) {
    make_way();
    shared_unsubscribe(subscriber);
    for (int kind = 1; kind < CUPTI_ACTIVITY_KIND_COUNT; ++kind) cupti.cuptiActivityDisable(kind);
    return CUPTI_SUCCESS;
}

static const Redirection SHARED[] = {
    {"cuptiSubscribe", shared_subscribe},
    {"cuptiSubscribe_v2", shared_subscribe},  // its extra parameter only names the subscriber
    {"cuptiUnsubscribe", shared_unsubscribe},
    {"cuptiEnableCallback", shared_enable_callback},
    {"cuptiEnableDomain", shared_enable_domain},
    {"cuptiEnableAllDomains", shared_enable_all_domains},
    {"cuptiGetCallbackState", shared_callback_state},
    {"cuptiActivityRegisterCallbacks", shared_register_buffers},
    {"cuptiFinalize", shared_finalize},
};

#define LOOK_UP(name) found &= (cupti.name = dlsym(library, #name)) != NULL;

// Subscribes the hook to CUPTI. Returns an error message, or NULL on success. A process can have
// only one copy of CUPTI, so the program's copy is used if it is loaded. `before_a_profiler` is
// called whenever the program's own profiler subscribes, registers buffers or finalizes CUPTI.
const char* subscribe(Listener* listener, void (*before_a_profiler)(void)) {
    void* library = dlopen(loaded_library("libcupti") ?: CUPTI_PATH, RTLD_LAZY);
    if (!library) return dlerror();
    bool found = true;
    CUPTI_FUNCTIONS(LOOK_UP)
    if (!found) return "it is too old";
    hook = listener;
    make_way = before_a_profiler;
    CUptiResult result = cupti.cuptiSubscribe(&subscriber, dispatch, NULL);
    const char* why = NULL;
    if (result && cupti.cuptiGetResultString(result, &why)) why = "an unknown error";
    if (!result) redirect(library, SHARED, LENGTH(SHARED));
    return why;
}
