
// Each thread takes `N` neighbours of the innermost axis.
template <typename Index, int RANK, int N>
__global__ void map(const Program::Operands operands, const Walk<Program::COUNT, RANK> walk, Index packs) {
    for (Index pack = blockIdx.x * Index(blockDim.x) + threadIdx.x; pack < packs; pack += gridDim.x * Index(blockDim.x)) {
        const Cursor<Index, Program::COUNT, RANK> at(walk, pack * N);
        store(operands, Program::FIRST_OUTPUT, at, Program::run<N>(operands, at));
    }
}
