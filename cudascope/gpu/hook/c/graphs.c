// Tracks the kernels, copies and memsets of each instantiated graph. Graphs are changed only under
// --locate, which makes the nodes run one at a time and puts a mark before each.
#include "hook.h"

#include <stdlib.h>
#include <string.h>

enum { GRAPHS = 4096, RETIRED_KEPT = 64, STACK_SLOTS = 65536 };

typedef struct {
    uint32_t kind, kernel, mark, stack;
    Shape shape;
} Node;
typedef struct {
    CUgraphExec executable;  // NULL once it is destroyed
    CUdevice device;
    bool starts_with_one_kernel;
    uint64_t releases;  // `Totals.releases` when the graph was instantiated or updated
    uint32_t number, count, described;
    Node* nodes;
} Graph;

static Graph graphs[GRAPHS];
static uint32_t graph_count, mark_count;
// For each node: the host stack that added it, its kernel, and under --locate the mark before it.
static struct {
    CUgraphNode node;
    uint32_t stack, kernel, mark;
} origins[STACK_SLOTS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// Finds or makes a node's slot in `origins`. If the table is crowded, it evicts another node.
static __typeof__(origins[0])* origin_of(CUgraphNode node) {
    size_t at = hash(node, 0) % STACK_SLOTS;
    for (int probe = 0; probe < 16 && origins[at].node && origins[at].node != node; ++probe)
        at = (at + 1) % STACK_SLOTS;
    if (origins[at].node != node) origins[at] = (__typeof__(origins[0])){node};
    return &origins[at];
}

// A graph's nodes, in an array that the caller frees.
static CUgraphNode* nodes_of(CUgraph graph, size_t* count) {
    CUgraphNode* nodes = NULL;
    if (!driver.cuGraphGetNodes(graph, NULL, count) && *count)
        nodes = calloc(*count, sizeof *nodes);
    if (!nodes || driver.cuGraphGetNodes(graph, nodes, count)) *count = 0;
    return nodes;
}

static CUgraphNodeType type_of(CUgraphNode node) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    driver.cuGraphNodeGetType(node, &type);
    return type;
}

static void append(Graph* graph, Node node) {
    bool is_full = !(graph->count & (graph->count - 1));  // it doubles at each power of two
    Node* nodes =
        is_full ? realloc(graph->nodes, (2 * graph->count + 1) * sizeof node) : graph->nodes;
    if (!nodes) return;
    graph->nodes = nodes;
    graph->nodes[graph->count++] = node;
}

// Lists a graph's kernels, copies and memsets in `into`. All the nodes of a child graph share the
// mark before that child graph, which is passed as `parents_mark`.
static void read_nodes(CUgraph source, Graph* into, uint32_t parents_mark) {
    size_t count;
    CUgraphNode* nodes = nodes_of(source, &count);
    for (size_t at = 0; at < count; ++at) {
        CUgraphNodeType type = type_of(nodes[at]);
        CUDA_KERNEL_NODE_PARAMS p;
        CUgraph child;
        pthread_mutex_lock(&lock);
        __typeof__(origins[0]) origin = *origin_of(nodes[at]);
        pthread_mutex_unlock(&lock);
        uint32_t mark = parents_mark ?: origin.mark;
        if (type == CU_GRAPH_NODE_TYPE_KERNEL &&
            !driver.cuGraphKernelNodeGetParams(nodes[at], &p)) {
            Shape shape = {{p.gridDimX, p.gridDimY, p.gridDimZ},
                           {p.blockDimX, p.blockDimY, p.blockDimZ},
                           p.sharedMemBytes};
            uint32_t kernel = kernel_number(p.func ? (void*)p.func : p.kern, NULL, into->device);
            // Check the kernel too, since a cloned node may reuse a destroyed node's handle.
            uint32_t stack = origin.kernel == kernel ? origin.stack : 0;
            append(into, (Node){KERNEL_WORK, kernel, mark, stack, shape});
        } else if (type == CU_GRAPH_NODE_TYPE_GRAPH &&
                   !driver.cuGraphChildGraphNodeGetGraph(nodes[at], &child)) {
            read_nodes(child, into, mark);
        } else if (type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
            // Its body can't be read, so its kernels stay unnamed.
            append(into, (Node){KERNEL_WORK, .mark = mark});
        } else if (type == CU_GRAPH_NODE_TYPE_MEMCPY || type == CU_GRAPH_NODE_TYPE_MEMSET) {
            append(into, (Node){type == CU_GRAPH_NODE_TYPE_MEMCPY ? COPY_WORK : MEMSET_WORK,
                                .mark = mark});
        }
    }
    free(nodes);
}

static Graph* graph_of(CUgraphExec executable) {
    static __thread Graph* last;
    if (last && last->executable == executable) return last;
    for (uint32_t at = 0; at < GRAPHS && at <= graph_count; ++at)
        if (graphs[at].executable == executable) return last = &graphs[at];
    return NULL;
}

// Numbers an executable graph and remembers its nodes. An update gives it a new number, since a
// launch of the old one may still be running.
void graph_instantiated(CUgraphExec executable, CUgraph source, CUdevice device) {
    Graph made = {executable, device,
                  .releases = __atomic_load_n(&totals->releases, __ATOMIC_RELAXED)};
    CUgraphNode roots[2];
    size_t root_count = LENGTH(roots);
    made.starts_with_one_kernel = !driver.cuGraphGetRootNodes(source, roots, &root_count) &&
                                  root_count == 1 && type_of(roots[0]) == CU_GRAPH_NODE_TYPE_KERNEL;
    read_nodes(source, &made, 0);
    graph_destroyed(executable);
    pthread_mutex_lock(&lock);
    for (int tried = 0; tried < GRAPHS && !made.number; ++tried)
        if (!graphs[++graph_count % GRAPHS].executable) made.number = graph_count;
    free(made.number ? graphs[made.number % GRAPHS].nodes : made.nodes);
    if (made.number) graphs[made.number % GRAPHS] = made;
    pthread_mutex_unlock(&lock);
}

// Forgets a graph's handle. Its launches may still be running, so its nodes are kept for a while.
void graph_destroyed(CUgraphExec executable) {
    static uint32_t retired[RETIRED_KEPT], retirements;
    pthread_mutex_lock(&lock);
    Graph* graph = executable ? graph_of(executable) : NULL;
    if (graph) {
        uint32_t* slot = &retired[retirements++ % RETIRED_KEPT];
        Graph* oldest = &graphs[*slot % GRAPHS];
        if (*slot && oldest->number == *slot) {
            free(oldest->nodes);
            *oldest = (Graph){0};
        }
        *slot = graph->number;
        graph->executable = NULL;
    }
    pthread_mutex_unlock(&lock);
}

// Adds a changed node's new kernel to the graph's list. The hook doesn't track which node changed,
// so the old kernel stays listed too.
void graph_node_replaced(CUgraphExec executable, const Launch* launch, CUdevice device) {
    uint32_t kernel = launch->function ? kernel_number(launch->function, NULL, device) : 0, at = 0;
    pthread_mutex_lock(&lock);
    Graph* graph = graph_of(executable);
    while (graph && at < graph->count &&
           (graph->nodes[at].kind != KERNEL_WORK || graph->nodes[at].kernel != kernel))
        ++at;
    if (graph && at == graph->count)
        append(graph, (Node){KERNEL_WORK, kernel, .shape = launch->shape});
    pthread_mutex_unlock(&lock);
}

bool starts_with_one_kernel(CUgraphExec executable) {
    pthread_mutex_lock(&lock);
    Graph* graph = graph_of(executable);
    bool answer = graph && graph->starts_with_one_kernel;
    pthread_mutex_unlock(&lock);
    return answer;
}

// Returns the graph's number, or 0 if it is unknown. Under --kernels it counts each kernel's
// launch.
uint32_t graph_launched(CUgraphExec executable) {
    pthread_mutex_lock(&lock);
    Graph* graph = graph_of(executable);
    uint32_t number = graph ? graph->number : 0;
    for (uint32_t at = 0; lists_kernels && graph && at < graph->count; ++at)
        if (graph->nodes[at].kernel)
            count_launch(graph->nodes[at].kernel, &graph->nodes[at].shape, graph->nodes[at].stack);
    pthread_mutex_unlock(&lock);
    return number;
}

// Logs those of a graph's nodes that are not yet in the log. At a fault it asks for their cubins
// too.
void describe_graph(uint32_t number, bool faulted) {
    pthread_mutex_lock(&lock);
    Graph* graph = &graphs[number % GRAPHS];
    // Without a fault, use only half of the log, to leave room for a fault later.
    bool is_known = number && graph->number == number && (faulted || !log_is_half_full());
    for (uint32_t at = 0; is_known && faulted && at < graph->count; ++at)
        want_module_with(graph->nodes[at].kernel);
    while (is_known && graph->described < graph->count) {
        Node node = graph->nodes[graph->described++];
        record("node\t%u\t%u\t%lu\t%u\t%u\t%u\t" SHAPE_FORMAT, number, node.kind, graph->releases,
               node.kernel, node.mark, node.stack, SHAPE(node.shape));
    }
    pthread_mutex_unlock(&lock);
}

// Remembers where the host added a node.
void node_added(CUgraphNode node, void* function, CUdevice device) {
    uint32_t kernel = kernel_number(function, NULL, device), stack = current_stack(kernel);
    pthread_mutex_lock(&lock);
    *origin_of(node) = (__typeof__(origins[0])){node, stack, kernel};
    pthread_mutex_unlock(&lock);
}

// Remembers where the host made a launch that stream capture has just turned into a graph node.
void launch_captured(const Launch* launch, CUdevice device) {
    CUstreamCaptureStatus status;
    const CUgraphNode* last;
    const CUgraphEdgeData* edges;
    size_t count = 0;
    if (driver.capture_info)
        driver.capture_info(launch->stream, &status, NULL, NULL, &last, &edges, &count);
    if (count == 1) node_added(*last, launch->function, device);
}

// --locate

typedef struct {
    CUgraph graph;
    CUcontext context;
    CUgraphNode *sorted, previous;
    bool* visited;
    size_t count;
} Chain;

// The address that a graph's marks write to in this context, or 0.
static CUdeviceptr node_mark(CUcontext handle) {
    Context* context = context_of(handle);
    CUdeviceptr words = context ? context->marks.on_device : 0;
    return words ? words + NODE_WORD * sizeof(uint32_t) : 0;
}

static int by_address(const void* one, const void* other) {
    return memcmp(one, other, sizeof(CUgraphNode));
}

// Puts a mark before a node, and makes the mark wait for the previous node in the chain. The node's
// dependencies are chained first, so that no cycle is added.
static void link_node(Chain* chain, CUgraphNode node) {
    CUgraphNode* found = bsearch(&node, chain->sorted, chain->count, sizeof node, by_address);
    if (!found || chain->visited[found - chain->sorted]) return;
    chain->visited[found - chain->sorted] = true;
    size_t count = 0;
    driver.dependencies_of(node, NULL, NULL, &count);
    CUgraphNode* before = calloc(count + 1, sizeof *before);
    CUgraphEdgeData* edges = calloc(count + 1, sizeof *edges);
    if (before && edges && (!count || !driver.dependencies_of(node, before, edges, &count))) {
        for (size_t at = 0; at < count; ++at) link_node(chain, before[at]);
        CUgraphNodeType type = type_of(node);
        if (type == CU_GRAPH_NODE_TYPE_KERNEL || type == CU_GRAPH_NODE_TYPE_GRAPH ||
            type == CU_GRAPH_NODE_TYPE_CONDITIONAL || type == CU_GRAPH_NODE_TYPE_MEMCPY ||
            type == CU_GRAPH_NODE_TYPE_MEMSET) {
            size_t at = 0;
            while (at < count && before[at] != chain->previous) ++at;
            if (at == count && chain->previous) before[count++] = chain->previous;
            CUstreamBatchMemOpParams write = {.writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32,
                                                             node_mark(chain->context),
                                                             {++mark_count}}};
            CUDA_BATCH_MEM_OP_NODE_PARAMS parameters = {chain->context, 1, &write};
            CUgraphNode mark;
            if (!driver.cuGraphAddBatchMemOpNode(&mark, chain->graph, before, count, &parameters) &&
                !driver.add_dependencies(chain->graph, &mark, &node, NULL, 1))
                origin_of(node)->mark = mark_count;
            chain->previous = node;
        }
    }
    free(before);
    free(edges);
}

static bool is_our_mark(CUgraphNode node, CUcontext context) {
    CUDA_BATCH_MEM_OP_NODE_PARAMS parameters;
    return type_of(node) == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP &&
           !driver.cuGraphBatchMemOpNodeGetParams(node, &parameters) && parameters.count &&
           parameters.paramArray->writeValue.address == node_mark(context);
}

// Makes a graph's nodes run one at a time with a mark before each, unless that is done already.
void graph_instantiating(CUgraph graph, CUcontext context) {
    if (!is_locating || is_passive || !driver.dependencies_of || !node_mark(context)) return;
    Chain chain = {graph, context};
    CUgraphNode* nodes = nodes_of(graph, &chain.count);
    chain.sorted = nodes_of(graph, &chain.count);
    chain.visited = calloc(chain.count + 1, sizeof(bool));
    bool skip = !chain.visited;
    for (size_t at = 0; at < chain.count; ++at) skip |= is_our_mark(nodes[at], context);
    pthread_mutex_lock(&lock);
    if (chain.count) qsort(chain.sorted, chain.count, sizeof *nodes, by_address);
    for (size_t at = 0; at < chain.count && !skip; ++at) link_node(&chain, nodes[at]);
    pthread_mutex_unlock(&lock);
    free(nodes);
    free(chain.sorted);
    free(chain.visited);
}
