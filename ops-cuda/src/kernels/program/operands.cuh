
// How a thread finds its elements. `walk.rs` fills these structs.
template <int COUNT, int CONSTANTS> struct Operands {
    // An address, or the bits of a plain number.
    u64 words[COUNT];
    u64 access[COUNT];
    u64 constants[CONSTANTS];
};
constexpr u64 NUMBER = 0, SPACED = 1, PACKED = 2;

// Axes, innermost first, and each operand's step along them.
template <int COUNT, int RANK> struct Walk {
    u64 sizes[RANK];
    u64 strides[COUNT][RANK];
};

// The place that a walk reaches after `position` steps. `Index` is `u32` where that is wide enough.
template <typename Index, int COUNT, int RANK> struct Cursor {
    const Walk<COUNT, RANK>& walk;
    Index along[RANK];

    __forceinline__ Cursor(const Walk<COUNT, RANK>& walk, Index position) : walk(walk) {
        #pragma unroll
        for (int axis = 0; axis < RANK - 1; ++axis) {
            along[axis] = position % Index(walk.sizes[axis]);
            position /= Index(walk.sizes[axis]);
        }
        along[RANK - 1] = position;
    }
    __forceinline__ Index step(int operand) const { return walk.strides[operand][0]; }
    __forceinline__ Index offset(int operand) const {
        Index offset = 0;
        #pragma unroll
        for (int axis = 0; axis < RANK; ++axis) offset += along[axis] * Index(walk.strides[operand][axis]);
        return offset;
    }
};

template <typename T> __forceinline__ T from_bits(u64 bits) {
    if constexpr (same<T, f32>) return __uint_as_float(u32(bits));
    else if constexpr (same<T, f64>) return __longlong_as_double(bits);
    else if constexpr (is_half<T>) return T{u16(bits)};
    else return T(bits);
}

template <typename T, int N, typename All, typename At>
__forceinline__ Pack<T, N> load(const All& operands, int operand, const At& at) {
    const u64 word = operands.words[operand], access = operands.access[operand];
    const T* first = reinterpret_cast<const T*>(word) + at.offset(operand);
    if (N > 1 && access == PACKED) return *reinterpret_cast<const Pack<T, N>*>(first);
    Pack<T, N> pack;
    #pragma unroll
    for (int n = 0; n < N; ++n) pack.at[n] = access == NUMBER ? from_bits<T>(word) : first[n * at.step(operand)];
    return pack;
}

// Several elements are stored at once only where all outputs are packed.
template <typename T, int N, typename All, typename At>
__forceinline__ void store(const All& operands, int operand, const At& at, Pack<T, N> pack) {
    *reinterpret_cast<Pack<T, N>*>(reinterpret_cast<T*>(operands.words[operand]) + at.offset(operand)) = pack;
}
