// Share the blocks of a long launch among cores.
//
// Without atomics, blocks that touch the same memory and store to it always race. So each member of a team runs some
// blocks with cells of its own, and at the end the cells are compared. After a race between members, or a fault or a
// limit in any, the launch starts again on one core. So findings never depend on the number of cores.

enum { MOST_HELPERS = 31, SHARES_PER_MEMBER = 32, STEPS_WORTH_A_TEAM = 20000000 };

typedef struct Team {
    u64 taken, share;  // Of the queue of blocks.
    u64 size;
    Engine *members[1 + MOST_HELPERS];
} Team;

static Engine *make_engine(Request *r);
static void tear_down(Engine *e);

// A request for the same launch and the same data, with no cells and no counts yet.
static Request *twin_of(Request *r) {
    u64 memories = r->memory_count * sizeof(Memory), allocations = r->allocation_count * sizeof(Allocation);
    Request *twin = calloc(1, sizeof *r + memories + allocations + r->counter_count * sizeof(u64));
    if (!twin) return 0;
    *twin = *r;
    twin->memories = (Memory *)(twin + 1), twin->allocations = (Allocation *)(twin->memories + r->memory_count);
    twin->counts = (u64 *)(twin->allocations + r->allocation_count);
    twin->blocks_run = twin->steps = 0, twin->memory_limit /= r->cores;
    for (u64 each = 0; each < r->memory_count; each++) {
        Memory *memory = &r->memories[each];
        twin->memories[each] = (Memory){memory->data, memory->written, memory->size, memory->space, memory->writable};
    }
    for (u64 each = 0; each < r->allocation_count; each++) {
        twin->allocations[each] = r->allocations[each];
        twin->allocations[each].memory = twin->memories + (r->allocations[each].memory - r->memories);
    }
    return twin;
}

static int may_have_team(Engine *e) {
    Request *r = e->request;
    return r->cores > 1 && e->is_plain && !(e->has_atomics || e->has_strong || r->printed.size || r->fault_count || r->status);
}

static void form_team(Engine *e, u64 taken, u64 count) {
    Request *r = e->request;
    u64 size = MIN(MIN(r->cores, 1 + MOST_HELPERS), count - taken);
    Team *team = e->team = calloc(1, sizeof *team);
    if (!team) return;
    *team = (Team){taken, 1 + (count - taken) / (size * SHARES_PER_MEMBER), 1, {e}};
    while (team->size < size) {
        Request *twin = twin_of(r);
        Engine *helper = twin ? make_engine(twin) : 0;
        if (!helper) {
            free(twin);
            break;
        }
        helper->team = team, team->members[team->size++] = helper;
    }
    for (u64 each = 1; each < team->size; each++) r->crew(team->members[each], team->members[each]->request);
}

static int has_failed(Request *r) { return r->status || r->fault_count || r->is_cut_short || r->steps > r->budget; }

// Gives the start of a member's next share.
static u64 claim(Engine *e) { return __atomic_fetch_add(&e->team->taken, e->team->share, __ATOMIC_RELAXED); }

// It also ends the blocks that are under way, which may loop for want of what a block that is left out would store.
static void call_off(Team *team) {
    __atomic_store_n(&team->taken, 1ull << 62, __ATOMIC_RELAXED);
    for (u64 each = 0; each < team->size; each++) team->members[each]->request->halt = -1;
}

static int is_store(u64 cell) { return history_in(cell) ? history_in(cell)->write != 0 : cell & ONE_WRITE; }

static int clash(Memory *a, Memory *b) {
    if (!a->cells || !b->cells || a->space == SHARED) return 0;
    for (u64 page = 0; page < page_count(a); page++) {
        if (!a->touched[page] || !b->touched[page]) continue;
        for (u64 at = page << PAGE_SHIFT; at < MIN(a->size, (page + 1) << PAGE_SHIFT); at += 1 << MIN(a->shift, b->shift)) {
            u64 one = a->cells[at >> a->shift], other = b->cells[at >> b->shift];
            if (one && other && (is_store(one) || is_store(other))) return 1;
        }
    }
    return 0;
}

static void disband(Engine *e) {
    Request *r = e->request;
    Team *team = e->team;
    int has_fault = 0, failed = 0;
    r->crew(0, 0);
    for (Engine **each = team->members; each < team->members + team->size; each++) {
        Request *own = (*each)->request;
        failed |= has_failed(own), has_fault |= own->fault_count != 0;
        for (Engine **other = team->members; other < each; other++)
            for (u64 memory = 0; memory < r->memory_count; memory++)
                has_fault |= clash(&own->memories[memory], &(*other)->request->memories[memory]);
    }
    for (Engine **each = team->members + 1; each < team->members + team->size; each++) {
        Request *own = (*each)->request;
        r->blocks_run += own->blocks_run, r->steps += own->steps;
        for (u64 counter = 0; counter < r->counter_count; counter++) r->counts[counter] += own->counts[counter];
        tear_down(*each), free(own);
    }
    if (has_fault || failed) r->status = has_fault ? FAULT_IN_TEAM : NEEDS_ONE_CORE;
    free(team);
}
