// Happens-before, kept apart for each storage class.
//
// A thread's stamp, from 1, goes up at each release, and its accesses bear it. What a thread knows to have happened is:
//   - its block's accesses below a floor, and its subgroup's below another, which whole barriers raise;
//   - a graph of events, for all else. An acquire only adds an edge, so it costs the same however long the history.
// The graph is searched only for conflicts that the floors leave open.

static u32 add_event(Engine *e, Event event) {
    if (e->event_count >= e->event_room) {
        u64 room = MAX(1024, 2ull * e->event_room);
        Event *larger = take(e, room >> 32 ? ~0ull : room * sizeof(Event));
        if (!larger) return 0;
        if (e->events) copy(larger, e->events, e->event_room * sizeof(Event));
        give(e, e->events, e->event_room * sizeof(Event));
        e->events = larger;
        e->event_room = room;
    }
    e->events[e->event_count] = event;
    return e->event_count++;
}

static u32 join(Engine *e, u32 a, u32 b) {
    if (!a || !b || a == b) return a | b;
    u32 *parents = e->events[MAX(a, b)].parents;
    if (parents[0] == MIN(a, b) || parents[1] == MIN(a, b)) return MAX(a, b);
    // Threads that know the same should have one root, since a search can then go on from the last.
    u32 *recent = &e->joins[(a * 31 + b) % JOINS];
    Event *same = &e->events[*recent < e->event_count ? *recent : 0];
    if (!same->mask && same->parents[0] == a && same->parents[1] == b) return *recent;
    return *recent = add_event(e, (Event){.parents = {a, b}});
}

static u64 left_open_by(Engine *e, Event *event, u64 block, u32 group, u64 mask, u32 stamp) {
    if (!event->mask || event->block != block) return mask;
    if (stamp < event->floor) return 0;
    if (stamp < event->subgroup_floor)
        mask &= ~subgroup_mask(e, event->group * GROUP + __builtin_ctzll(event->mask), group);
    return stamp < event->stamp && group == event->group ? mask & ~event->mask : mask;
}

static void enqueue(Engine *e, u32 number) {
    Event *event = &e->events[number];
    if (!number || event->mark == e->search.mark) return;
    event->mark = e->search.mark;
    event->next_queued = 0;
    if (e->search.head) e->events[e->search.tail].next_queued = number;
    else e->search.head = number;
    e->search.tail = number;
}

// Breadth first, since the answer is mostly near. The next question about the same root goes on from where this stops.
static u64 search(Engine *e, u32 root, u64 block, u32 group, u64 mask, u32 stamp) {
    if (e->search.root != root) {
        e->search.root = root;
        e->search.mark++;
        e->search.head = 0;
        enqueue(e, root);
    }
    u32 seen = e->search.marks[block % BUCKETS] == e->search.mark ? e->search.heads[block % BUCKETS] : 0;
    for (; seen && mask; seen = e->events[seen].next_in_bucket, e->fuel -= 4)
        mask = left_open_by(e, &e->events[seen], block, group, mask, stamp);
    for (; e->search.head && mask; e->fuel -= 8) {
        u32 number = e->search.head;
        Event *event = &e->events[number];
        e->search.head = event->next_queued;
        enqueue(e, event->parents[0]);
        enqueue(e, event->parents[1]);
        if (!event->mask) continue;
        u32 bucket = event->block % BUCKETS;
        event->next_in_bucket = e->search.marks[bucket] == e->search.mark ? e->search.heads[bucket] : 0;
        e->search.marks[bucket] = e->search.mark;
        e->search.heads[bucket] = number;
        mask = left_open_by(e, event, block, group, mask, stamp);
    }
    return mask;
}

static inline u64 above_floors(Engine *e, u32 class, u64 block, u32 group, u64 mask, u32 stamp) {
    Thread *t = e->thread;
    if (block != e->block->number) return mask;
    if (stamp < e->block->floor[class]) return 0;
    if (stamp < t->subgroup_floor[class]) return mask & ~subgroup_mask(e, t->number, group);
    return group == t->number / GROUP ? mask & ~bit_of(t->number) : mask;
}

// Those of these threads whose accesses with that stamp do not happen before the running thread's next.
static inline u64 unordered(Engine *e, u32 class, u64 block, u32 group, u64 mask, u32 stamp) {
    mask = above_floors(e, class, block, group, mask, stamp);
    u32 known = e->thread->known[class];
    return mask && known ? search(e, known, block, group, mask, stamp) : mask;
}

// --- Fences ---

static Snapshot snapshot(Engine *e, Thread *t, u32 class) {
    return (Snapshot){t->known[class], t->stamp, e->block->floor[class], t->subgroup_floor[class]};
}

static Event as_event(Engine *e, Thread *t, Snapshot *s) {
    return (Event){e->block->number, bit_of(t->number), t->number / GROUP, s->stamp, s->floor, s->subgroup_floor, {s->known}};
}

static u32 event_of(Engine *e, Thread *t, Snapshot *s) {
    if (!s->event) s->event = add_event(e, as_event(e, t, s));
    return s->event;
}

// Assumes that the thread's stamp has gone up since its last access.
static void release(Engine *e, Thread *t, u32 class, u32 scope) {
    t->fenced[class] = MAX(t->fenced[class], scope);
    for (u32 level = SUBGROUP; level <= scope; level++)
        e->block->fences[t->number].released[class][level] = snapshot(e, t, class);
}

static void acquire(Engine *e, Thread *t, u32 class, u32 scope) {
    u32 *pending = e->block->fences[t->number].pending[class];
    for (u32 level = SUBGROUP; level <= scope; level++) {
        t->known[class] = join(e, t->known[class], pending[level]);
        pending[level] = 0;
    }
}

#define EACH_CLASS(class, classes) for (u32 class = 0; class < CLASSES; class++) if ((classes) >> class & 1)

static void fence(Engine *e, Site *site) {
    Thread *t = e->thread;
    if (e->has_strong && site->releases) extras_of(e, t)->follows_fence = 1;
    EACH_CLASS(class, site->acquires) acquire(e, t, class, site->scope);
    t->stamp += site->releases != 0;
    EACH_CLASS(class, site->releases) release(e, t, class, site->scope);
    retag(e);
}

// --- Release sequences ---

// What an atomic location's releases have left for the device, and in the rest of the list for one block or subgroup.
typedef struct Handover {
    struct Handover *next;
    u64 block, serial;
    u32 subgroup, events[CLASSES];
} Handover;

// In place of a scope: what the present phase of a barrier in memory has been given.
enum { GATHERING = THREAD };

static Handover *find_handover(Engine *e, Handover **list, u32 level, int create) {
    if (!*list && create && (*list = take_record(e))) **list = (Handover){0};
    if (!*list || level == DEVICE) return *list;
    u32 subgroup = level == BLOCK ? ~0u : level == GATHERING ? ~1u : e->thread->number / e->width;
    // The newest are first, and one from before this block began is not its own.
    for (Handover *each = (*list)->next; each && each->serial >= e->block->serial; each = each->next)
        if (each->block == e->block->number && each->subgroup == subgroup) return each;
    Handover *added = create ? take_record(e) : 0;
    if (!added) return 0;
    *added = (Handover){(*list)->next, e->block->number, e->serial, subgroup};
    return (*list)->next = added;
}

static u32 narrowest(Engine *e) { return e->has_subgroup_fences ? SUBGROUP : BLOCK; }

static void observe(Engine *e, Handover **list, Site *site) {
    Thread *t = e->thread;
    for (u32 level = narrowest(e); level <= site->scope; level++) {
        Handover *handover = find_handover(e, list, level, 0);
        if (!handover) continue;
        for (u32 class = 0; class < CLASSES; class++) {
            u32 *into = site->acquires >> class & 1 ? &t->known[class] : &e->block->fences[t->number].pending[class][level];
            *into = join(e, *into, handover->events[class]);
        }
    }
}

// No thread knows of these events yet, so a like one can still take in another thread.
static void gather(Engine *e, Handover **list, u32 class, Event event) {
    Handover *gathered = find_handover(e, list, GATHERING, 1), *told = find_handover(e, list, BLOCK, 1);
    if (!gathered || !told) return;
    if (event.subgroup_floor <= event.floor) event.subgroup_floor = 0;
    u32 number = gathered->events[class];
    for (u32 tries = 4; event.mask && tries-- && number > told->events[class]; number = e->events[number].parents[1]) {
        Event *like = &e->events[number];
        if (like->mask && like->group == event.group && like->stamp == event.stamp && like->floor == event.floor &&
            like->parents[0] == event.parents[0] && like->subgroup_floor == event.subgroup_floor &&
            (!event.subgroup_floor || like->mask & subgroup_mask(e, e->thread->number, event.group))) {
            like->mask |= event.mask;
            return;
        }
    }
    event.parents[1] = gathered->events[class];
    gathered->events[class] = add_event(e, event);
}

static void publish(Engine *e, Handover **list, Site *site) {
    Thread *t = e->thread;
    if (site->releases) t->stamp++, retag(e);
    for (u32 class = 0; class < CLASSES; class++) {
        Snapshot now = snapshot(e, t, class);
        for (u32 level = narrowest(e); level <= site->scope; level++) {
            Snapshot *s = site->releases >> class & 1 ? &now : &e->block->fences[t->number].released[class][level];
            int is_news = level == DEVICE || s->stamp > e->block->floor[class];
            if (!s->stamp || !is_news) continue;
            if (site->traits & GATHERS) {
                gather(e, list, class, s->event ? (Event){.parents = {s->event}} : as_event(e, t, s));
                continue;
            }
            Handover *handover = find_handover(e, list, level, 1);
            if (handover) handover->events[class] = join(e, handover->events[class], event_of(e, t, s));
        }
    }
}

static void complete_phase(Engine *e, Handover **list) {
    Handover *gathered = find_handover(e, list, GATHERING, 0), *told = gathered ? find_handover(e, list, BLOCK, 1) : 0;
    if (told) copy(told->events, gathered->events, sizeof told->events);
}

// Nothing is handed over until every block has come. Or else one that wakes late would also acquire what the others
// have done since, on their way to the next barrier, and its races with them would pass.
static void arrive_at_grid(Engine *e, Handover **list, Site *site) {
    u64 *grid = e->request->grid;
    publish(e, &e->arrivals, site);
    if (++e->arrival_count == grid[0] * grid[1] * grid[2]) *list = e->arrivals, e->arrivals = 0, e->arrival_count = 0;
}

// --- Barriers ---

// The threads in [first, end) that wait at one point, or that are chosen.
typedef struct {
    Thread *first, *end;
    u32 point, level, is_whole;
} Party;

#define EACH_MEMBER(t, party) \
    for (Thread *t = (party)->first; t < (party)->end; t++) if (t->party == (party)->point)

// Each comes to know all that any has done or knows. Their stamps have just become `stamp`.
static void merge(Engine *e, Party *party, u32 class, u32 stamp) {
    u32 known = 0, last = 0;
    u64 masks[WIDEST / GROUP] = {0};
    u32 group = party->first->number / GROUP;
    EACH_MEMBER(t, party) {
        if (t->known[class] != last) known = join(e, known, last = t->known[class]);
        if (!party->is_whole) masks[t->number / GROUP - group] |= bit_of(t->number);
    }
    for (u32 half = 0; half < WIDEST / GROUP; half++)
        if (masks[half]) known = add_event(e, (Event){e->block->number, masks[half], group + half, stamp, .parents = {known}});
    if (party->level == BLOCK) e->block->floor[class] = stamp;
    if (party->level == BLOCK && class == SHARED) close_windows(e);
    EACH_MEMBER(t, party) {
        t->known[class] = known;
        if (party->is_whole) t->subgroup_floor[class] = stamp;
    }
}

// Where the barrier does not both release and acquire, it still carries what earlier fences released.
static void carry(Engine *e, Party *party, u32 class, int acquires) {
    u32 released = 0;
    EACH_MEMBER(t, party) {
        Snapshot *s = &e->block->fences[t->number].released[class][party->level];
        if (!s->stamp || s->told) continue;
        s->told = party->is_whole;
        released = join(e, released, event_of(e, t, s));
    }
    u32 before = 0, after = released;
    if (released) EACH_MEMBER(t, party) {
        u32 *into = acquires ? &t->known[class] : &e->block->fences[t->number].pending[class][party->level];
        if (*into != before) after = join(e, before = *into, released);
        *into = after;
    }
}

static void order_at_level(Engine *e, Party *party, Site *site, u32 stamp) {
    for (u32 class = 0; class < CLASSES; class++) {
        // `memoryBarrierBuffer(); barrier();` has no second fence, and every device takes it as if it had.
        int acquires = (site->acquires || !site->releases) && site->scope >= party->level;
        int releases = site->releases >> class & 1 && site->scope >= party->level;
        if (acquires && !releases && e->has_fences) {
            releases = 1;
            EACH_MEMBER(t, party) releases &= t->fenced[class] >= party->level;
        }
        if (acquires && releases) merge(e, party, class, stamp);
        else if (e->has_fences) carry(e, party, class, acquires);
    }
}

static void take_relay(Engine *e, Relay *relay, Thread *t, u32 class, u32 level, int with_fence) {
    Fences *fences = &e->block->fences[t->number];
    Snapshot *s = &fences->released[class][level];
    u32 pending = fences->pending[class][level];
    if (pending != relay->last_pending) relay->pending = join(e, relay->pending, relay->last_pending = pending);
    if (with_fence && s->stamp && event_of(e, t, s) != relay->last_released)
        relay->released = join(e, relay->released, relay->last_released = s->event);
    if (e->has_strong) relay->follows_fence |= extras_of(e, t)->follows_fence;
}

static void give_relay(Engine *e, Relay *relay, Thread *t, u32 class, u32 level) {
    Fences *fences = &e->block->fences[t->number];
    fences->pending[class][level] = relay->pending;
    if (relay->released) fences->released[class][level] = (Snapshot){.stamp = t->stamp, .event = relay->released, .told = 1};
    if (e->has_strong) extras_of(e, t)->follows_fence = relay->follows_fence;
}

// The widest scope of a fence that has been the last deed of every member.
static u32 common_fence(Engine *e, Party *party, u32 class) {
    u32 scope = DEVICE;
    EACH_MEMBER(t, party) {
        scope = MIN(scope, t->fenced[class]);
        Snapshot *s = &e->block->fences[t->number].released[class][scope];
        if (scope <= party->level || s->stamp != t->stamp || s->told || s->known != t->known[class]) return THREAD;
    }
    return scope;
}

// For the scopes beyond the party, each member's fence comes to serve all, and so does each one's read of a flag.
static void relay_fences(Engine *e, Party *party, u32 class, u32 common) {
    for (u32 level = party->level + 1; level <= DEVICE; level++) {
        Relay relay = {0};
        EACH_MEMBER(t, party) {
            take_relay(e, &relay, t, class, level, level > common);
            if (level > common || relay.released) continue;
            Snapshot now = snapshot(e, t, class);  // One event then stands for all.
            relay.released = event_of(e, t, &now);
        }
        if (relay.released || relay.pending || relay.follows_fence) EACH_MEMBER(t, party) give_relay(e, &relay, t, class, level);
    }
}

static void pass_barrier(Engine *e, Party *party, Site *site) {
    u32 stamp = 0, fences = e->has_fences || e->hands_over, common[CLASSES];
    u32 relayed = e->hands_over && site->traits & INDEPENDENT ? site->releases : 0;
    EACH_CLASS(class, relayed) common[class] = common_fence(e, party, class);
    EACH_MEMBER(t, party) stamp = MAX(stamp, t->stamp + 1);
    if (site->traits & ASYNCHRONOUS) e->block->copied = stamp;
    EACH_MEMBER(t, party) {
        t->stamp = stamp;
        if (!fences) continue;
        EACH_CLASS(class, site->acquires) acquire(e, t, class, site->scope);
        EACH_CLASS(class, site->releases & ~site->acquires) release(e, t, class, site->scope);
    }
    if (party->level == BLOCK && (site->scope == SUBGROUP || e->has_subgroup_fences))
        for (Thread *first = party->first; first < party->end; first += e->width) {
            Party subgroup = {first, first + MIN(e->width, party->end - first), party->point, SUBGROUP, 1};
            order_at_level(e, &subgroup, site, stamp);
        }
    order_at_level(e, party, site, stamp);
    EACH_CLASS(class, relayed) relay_fences(e, party, class, common[class]);
    if (fences) EACH_MEMBER(t, party) EACH_CLASS(class, site->releases & site->acquires) release(e, t, class, site->scope);
}
